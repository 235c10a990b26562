"""Choose which of the user's scenes a mini run trains on, and which it holds out."""

from pathlib import Path

from c2r.console import say
from c2r.errors import UserError
from c2r.media.reading import VIDEO_SUFFIXES, probe
from c2r.prepare.sources import find_sources
from c2r.prepare.splits import scene_rank

MAX_SCENES = 120


def choose_scenes(footage: Path, seconds: float, max_test: int) -> dict[str, list[str]]:
    """Return the `train`, `val` and `test` scenes. Held-out ones have a video of at least `seconds`."""
    longest: dict[str, float] = {}
    for source in sorted(find_sources(footage, VIDEO_SUFFIXES), key=lambda source: scene_rank(source.scene)):
        if len(longest) == MAX_SCENES and source.scene not in longest:
            say(f"Using {MAX_SCENES} of the scenes in {footage}, which is as many as a mini model can learn from.")
            break
        try:
            longest[source.scene] = max(longest.get(source.scene, 0), float(probe(source.path).duration))
        except UserError as error:
            say(f"Skipped: {error}")
    eligible = [scene for scene, duration in longest.items() if duration >= seconds]
    if len(longest) < 3 or len(eligible) < 2:
        raise UserError(
            f"{footage} has {len(longest)} scenes, {len(eligible)} of them {seconds:.2f} s or longer; "
            "a mini run needs at least 3, with 2 that long to hold out."
        )
    test = eligible[: min(max_test, max(2, len(longest) // 6))]
    val = [scene for scene in reversed(eligible) if scene not in test][: min(8, len(longest) // 9)]
    return {"train": sorted(set(longest) - {*val, *test}), "val": sorted(val), "test": sorted(test)}
