"""Match each control video with each method's output for it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from c2r.errors import UserError
from c2r.media.captions import Captions
from c2r.media.search import by_stem, find_videos, path_key, stem_of


@dataclass(frozen=True)
class Case:
    """One control video. `outputs` leaves out the methods that have no video for it."""

    name: str
    category: str | None
    prompt: str
    control: Path
    outputs: dict[str, Path]


def find_cases(controls: Path, methods: Mapping[str, Path]) -> list[Case]:
    """An output has its control's path within its folder, with any suffix in place of the control's or after it."""
    for folder in (controls, *methods.values()):
        if not folder.is_dir():
            raise UserError(f"{folder} is not a folder; give a folder of videos.")
    candidates = {method: by_stem(find_videos(folder), folder) for method, folder in methods.items()}
    others = [folder.resolve() for folder in methods.values() if folder.resolve() != controls.resolve()]
    videos, cases = find_videos(controls), []
    captions = Captions(videos, controls)
    captions.report_unmatched()
    for control in videos:
        name = control.relative_to(controls)
        if any(control.resolve().is_relative_to(o) and o.is_relative_to(controls.resolve()) for o in others):
            continue  # a method's folder inside the controls'
        outputs: dict[str, Path] = {}
        for method, stems in candidates.items():
            found = stems.get(path_key(name)) or stems.get(path_key(stem_of(control, controls)), [])
            if len(found) > 1 and not (found := [path for path in found if path.name == control.name]):
                raise UserError(f"{methods[method]} has several videos that could be {name}'s; keep one.")
            outputs |= {method: found[0]} if found else {}
        category = name.parts[0] if len(name.parts) > 1 else None
        cases.append(Case(name.as_posix(), category, captions.text(control), control, outputs))
    if not cases:
        raise UserError(f"{controls} has no videos; give the folder that the methods were run on.")
    if not any(len(case.outputs) == len(methods) for case in cases):
        fewest = min(methods, key=lambda method: sum(method in case.outputs for case in cases))
        raise UserError(f"The methods have no video in common; name those in {methods[fewest]} as in {cases[0].name}.")
    return cases
