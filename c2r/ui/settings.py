"""What the page's form holds, as the user typed it, and the options of generation that it stands for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from c2r.errors import UserError
from c2r.generation.load_options import parse_lora
from c2r.generation.options import SEED, GenerationOptions
from c2r.generation.timeline import parse_frames
from c2r.media.rates import parse_rate
from c2r.priors.sampling import Lora
from c2r.ui.uploads import as_source

MAX_SEEDS = 64
STILL_FIELDS, MATTE_FIELDS = ("reference", "keyframes"), ("mask", "keep")
FILE_FIELDS = ("video", "depth", *STILL_FIELDS, *MATTE_FIELDS)
LORA_FIELDS = {"loras": None, "high_noise_loras": "high_noise", "low_noise_loras": "low_noise"}


class Format(NamedTuple):
    """A way to deliver a take."""

    label: str
    suffix: str
    codec: str | None = None
    is_deep: bool = False


FORMATS = {
    "mp4": Format("H.264 (.mp4)", ".mp4"),
    "mov": Format("H.264 (.mov)", ".mov"),
    "prores": Format("ProRes 422 HQ", ".mov", "prores", is_deep=True),
    "prores4444": Format("ProRes 4444", ".mov", "prores4444", is_deep=True),
    "png": Format("PNG frames", ".####.png"),
    "png16": Format("16-bit PNG frames", ".####.png", is_deep=True),
    "exr": Format("EXR frames", ".####.exr", is_deep=True),
}


@dataclass(frozen=True)
class Settings:
    """One value for each field of the form. A blank one stands for the default, and files are paths of uploads."""

    video: Sequence[str] = ()
    prompt: str = ""
    model: str = ""
    seeds: str = str(SEED)
    reference: Sequence[str] = ()
    keyframes: Sequence[str] = ()
    keyframe_numbers: str = ""
    strength: str = ""
    control_start: float = 0
    control_end: float = 1
    control: str = ""
    depth: Sequence[str] = ()
    layer: str = ""
    fps: str = ""
    mask: Sequence[str] = ()
    keep: Sequence[str] = ()
    matte_layer: str = ""
    frames: str = ""
    into: str = ""
    preset: str = ""
    steps: str = ""
    guidance_scale: str = ""
    shift: str = ""
    negative_prompt: str = ""
    hold_colour: bool = True
    loras: str = ""
    high_noise_loras: str = ""
    low_noise_loras: str = ""
    format: str = "mp4"
    size: str = ""
    match_input: bool = False
    every_frame: bool = False
    record: bool = True

    def __post_init__(self) -> None:
        for field in fields(self):  # Gradio gives None for an empty field, and both it and JSON give lists
            value: Any = field.default if (given := getattr(self, field.name)) is None else given
            if isinstance(value, str):  # half of an emoji, as a paste can leave, could not be sent back
                value = value.encode(errors="replace").decode()
            object.__setattr__(self, field.name, tuple(map(str, value)) if field.name in FILE_FIELDS else value)

    def seed_list(self) -> list[int]:
        """Parse the seeds, each of which makes a take."""
        words = self.seeds.replace(",", " ").split() or [str(SEED)]
        if len(words) > MAX_SEEDS:
            raise UserError(f"There are {len(words)} seeds; give up to {MAX_SEEDS}.")
        return list(dict.fromkeys(_number(word, int, "seed") for word in words))

    def take_to_go_into(self) -> int | None:
        return _number(self.into, int, "take to go into")

    def lora_list(self) -> list[Lora]:
        lines = ((line, expert) for name, expert in LORA_FIELDS.items() for line in getattr(self, name).splitlines())
        return [parse_lora(line.strip(), expert) for line, expert in lines if line.strip()]

    def rate(self) -> Fraction | None:
        return parse_rate(self.fps) if self.fps.strip() else None

    def options(self, seed: int, uploads: Path, into: Path | None) -> GenerationOptions:
        """Parse and check the form, for one take."""
        if not self.video:
            raise UserError("There is no shot yet; upload one, or try the example.")
        if not self.prompt.strip():
            raise UserError("The prompt is empty; say what the result should show.")
        if len(self.reference) > 1:
            raise UserError(f"There are {len(self.reference)} references; keep one.")
        layers = {"reference": "", "depth": ""} | dict.fromkeys(MATTE_FIELDS, self.matte_layer.strip())
        typed: dict[str, Any] = {
            **{name: as_source(files, uploads, layers[name]) for name in layers if (files := getattr(self, name))},
            "negative_prompt": self.negative_prompt.strip() or None,
            "num_inference_steps": _number(self.steps, int, "number of steps"),
            "guidance_scale": _number(self.guidance_scale, float, "guidance scale"),
            "strength": _number(self.strength, float, "strength"),
            "shift": _number(self.shift, float, "shift"),
            "control": self.control or True,
            "layer": self.layer.strip() or None,
            "size": self._size(),
            "frames": parse_frames(self.frames) if self.frames.strip() else None,
            "bit_depth": 16 if FORMATS[self.format].is_deep else 8,
        }
        return GenerationOptions(
            seed=seed,
            into=into,
            fps=self.rate(),
            keyframes=self._keyframes(),
            control_range=(self.control_start, self.control_end),
            hold_colour=self.hold_colour,
            match_input=self.match_input,
            every_frame=self.every_frame,
            record=self.record,
            **typed,
        )

    def _size(self) -> tuple[int, int] | None:
        match = re.fullmatch(r"\s*(\d{1,9})\s*[xX×,]\s*(\d{1,9})\s*", self.size)
        if not match and self.size.strip():
            raise UserError(f"The size is '{self.size}'; write it as 832x480.")
        return (int(match[1]), int(match[2])) if match else None

    def _keyframes(self) -> dict[int, Path]:
        if not self.keyframes:
            return {}
        words = re.findall(r"[^\s,;]+", self.keyframe_numbers.lower()) or ["first"]
        ends = {"first": 0, "last": -1}
        numbers = dict.fromkeys(ends[w] if w in ends else _number(w, int, "frame of a keyframe") for w in words)
        if len(numbers) != len(self.keyframes):
            raise UserError(
                f"There are {len(self.keyframes)} keyframes, and frames for {len(numbers)}; "
                "give each its own, in the order of the uploads, as in: first 48 last."
            )
        return dict(zip(numbers, map(Path, self.keyframes), strict=True))


def _number(text: str, kind: type[int] | type[float], name: str) -> Any:
    try:
        return kind(text) if text.strip() else None
    except ValueError as error:
        raise UserError(f"The {name} is '{text}'; give a {'whole ' * (kind is int)}number.") from error
