"""Assign whole scenes to splits."""

from c2r.data.seeds import derive_seed
from c2r.data.shards import Split
from c2r.errors import UserError
from c2r.prepare.footage.sources import Source


def scene_rank(scene: str) -> float:
    """Place a scene in [0, 1) by its name alone, so that every recipe holds out the same scenes."""
    return derive_seed("split", scene) / 2**63


def assign_splits(sources: list[Source], val: float | list[str], test: float | list[str]) -> dict[str, Split]:
    """Map each scene to its split. `val` and `test` are each a share of the scenes, or their names."""
    splits: dict[str, Split] = {}
    for scene in {source.scene for source in sources}:
        rank = scene_rank(scene)
        is_test = not isinstance(test, list) and rank < test
        is_val = not isinstance(val, list) and rank >= 1 - val
        splits[scene] = "test" if is_test else "val" if is_val else "train"
    held_out: dict[Split, float | list[str]] = {"val": val, "test": test}
    for split, scenes in held_out.items():
        if isinstance(scenes, list):
            if unknown := [scene for scene in scenes if scene not in splits]:
                raise UserError(f"`{split}` names '{unknown[0]}', which is no scene; use names like '{min(splits)}'.")
            splits |= dict.fromkeys(scenes, split)
        elif not 0 <= scenes <= 1:
            raise UserError(f"`{split}` is {scenes}; give a share from 0 to 1, or a list of scenes.")
    return splits
