"""The options of one generation. Nothing heavy is imported, so that a mistake is found at once."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal

from PIL import Image

from c2r.errors import UserError
from c2r.media.video import VideoSource

type StillSource = VideoSource | Image.Image
"""An image's path, a Pillow image, or a uint8 array of shape (height, width, 3)."""

SEED = 4321
"""The paper's."""
MAX_STEPS, MAX_STRENGTH, MAX_SIDE = 1000, 10, 4096
CONTROLS = ("depth", "grey", "rgb")


@dataclass(frozen=True)
class GenerationOptions:
    """The options of one generation.

    Args:
        negative_prompt: What guidance steers away from. This and the next two default to the model's own.
        num_inference_steps: Denoising steps.
        guidance_scale: Classifier-free guidance; 1 turns it off.
        shift: The shift of the noise levels. By default the model's, lowered if there are too few steps for it.
        seed: Decides the noise.
        strength: How closely the input is followed. At 0 the prior runs alone. By default the model's, usually 1.
        control_range: The part of the steps that are controlled, from 0 (the first) to 1.
        mask: An image, or a video as long as the input. Control applies where it is white.
        reference: An image whose look (materials, light and colour) the video takes. It may show another scene.
        keyframes: Images that the video passes through, by the number of the input's frame: from 0, or back from -1.
        fps: The rate of a frame folder or an array. By default, the model's.
        every_frame: Make one frame for each of the input's, at its rate, and not at the model's.
        hold_colour: Keep the colours of a shot's later windows from drifting away from its first.
        control: What a VACE model is shown of the input; True is the model's own way. False is a strength of 0.
        depth: The renderer's Z pass, as long as the input, for a model that follows depth.
        layer: The pass of a multilayer EXR input to follow. By default, the beauty pass.
        size: The width and height to generate at. By default, the input's aspect at the model's pixel count.
        match_input: Return the input's frame count, rate, size, pixel aspect, frame numbers, timecode and sound.
        bit_depth: 16 gives uint16 frames, rounded from the decoder's floats.
        frames: The first and the last frame to generate, by the input's own frame numbers.
        into: An earlier take. The generated frames meet it at both ends, and the rest of it is kept.
        keep: A matte. Where it is white or opaque, the pixels of the input, or of `into`, are kept.
        record: Store the prompt and the settings in the saved video.
    """

    negative_prompt: str | None = None
    num_inference_steps: int | None = None
    guidance_scale: float | None = None
    shift: float | None = None
    seed: int = SEED
    strength: float | None = None
    control_range: tuple[float, float] = (0.0, 1.0)
    mask: VideoSource | None = None
    reference: StillSource | None = None
    keyframes: Mapping[int, StillSource] = field(default_factory=dict)
    fps: float | Fraction | None = None
    every_frame: bool = False
    hold_colour: bool = True
    control: bool | Literal["depth", "grey", "rgb"] = True
    record: bool = True
    depth: VideoSource | None = None
    layer: str | None = None
    size: tuple[int, int] | None = None
    match_input: bool = False
    bit_depth: Literal[8, 16] = 8
    frames: tuple[int, int] | None = None
    into: VideoSource | None = None
    keep: VideoSource | None = None

    @property
    def is_controlled(self) -> bool:
        return bool(self.control) and self.strength != 0

    def __post_init__(self) -> None:
        if self.num_inference_steps is not None and not 1 <= self.num_inference_steps <= MAX_STEPS:
            raise UserError(f"{self.num_inference_steps} steps make no video; ask for 1 or more, up to {MAX_STEPS}.")
        if not math.isfinite(self.guidance_scale or 0):
            raise UserError(f"The guidance scale is {self.guidance_scale}; give a number, such as 4.")
        if self.shift is not None and not 0.1 <= self.shift <= 100:
            raise UserError(f"The shift is {self.shift}; give 0.1 to 100, such as 5.")
        if not -(2**63) <= self.seed < 2**64:
            raise UserError(f"The seed is {self.seed}; give one that fits in 64 bits.")
        if not 0 <= (self.strength or 0) <= MAX_STRENGTH:
            raise UserError(f"The strength is {self.strength}; give 0 to {MAX_STRENGTH}, where 1 is as trained.")
        if not 0 <= self.control_range[0] < self.control_range[1] <= 1:
            raise UserError(
                f"The control range is {list(self.control_range)}; give a start and a later end, in 0 to 1."
            )
        if self.fps is not None and not 0.01 <= self.fps <= 1000:
            raise UserError(f"The frame rate is {self.fps}; give 0.01 to 1000.")
        if self.control not in (True, False, *CONTROLS):
            raise UserError(f"The control is {self.control!r}; give one of {', '.join(CONTROLS)}.")
        if self.size is not None and not 16 <= min(self.size) <= max(self.size) <= MAX_SIDE:
            raise UserError(f"The size is {self.size[0]}×{self.size[1]}; give sides of 16 to {MAX_SIDE}.")
        if self.bit_depth not in (8, 16):
            raise UserError(f"The bit depth is {self.bit_depth}; give 8 or 16.")
        if self.frames is not None and self.frames[0] > self.frames[1]:
            raise UserError(f"The frames are {self.frames[0]}-{self.frames[1]}; give the earlier one first.")
        if self.into is not None and self.frames is None and self.keep is None:
            raise UserError("Nothing of the take to go into would be kept; give the frames to redo, or a matte.")
