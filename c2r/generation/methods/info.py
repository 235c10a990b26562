"""What a model takes and what it does by default, which is known before its weights load."""

from dataclasses import dataclass, replace
from typing import Self

from c2r.console import say_once
from c2r.errors import UserError
from c2r.generation.inputs import CoarseInput
from c2r.generation.options import GenerationOptions
from c2r.generation.presets import choose_sampling, preset_steps
from c2r.priors.base import PriorShape
from c2r.priors.sampling import Sampling
from c2r.priors.standalone import StandaloneSettings

C2R, ANY_FRAME = "c2r", ("any",)


@dataclass(frozen=True)
class ModelInfo:
    """What a model takes.

    Args:
        method: `c2r`, `vace`, `editto` or `video-to-video`.
        fps: The rate that it was trained at.
        own_sampling: How it samples by default.
        preset: The preset that it was opened with.
        takes_reference: Whether it takes a reference image.
        keyframes: Where it takes keyframes: `any` frame, or the `first`, the `last`, both or neither.
        control: What it is shown of the input by default, if there is a choice.
        strength: The default.
    """

    method: str
    fps: float
    own_sampling: Sampling
    preset: str | None
    takes_reference: bool
    keyframes: tuple[str, ...]
    control: str | None = None
    strength: float = 1.0

    @classmethod
    def of_c2r(cls, fps: float, sampling: Sampling, preset: str | None, prior: PriorShape, takes_stills: bool) -> Self:
        return cls(C2R, fps, sampling, preset, takes_stills, ANY_FRAME if takes_stills else prior.known_frames)

    @classmethod
    def of_standalone(cls, own: StandaloneSettings, sampling: Sampling, preset: str | None) -> Self:
        return cls(own.method, own.fps, sampling, preset, own.takes_reference, ANY_FRAME, own.control, own.strength)

    @property
    def strength_is_noise(self) -> bool:
        """Whether the input is noised and denoised, as in video-to-video, and is not a control."""
        return self.method != C2R and self.control is None

    @property
    def stills_fix(self) -> str:
        """What to do about a still that it cannot take."""
        if self.method == C2R:
            return "train one with configs/overlays/stills.yaml stacked on its config"
        return "give a keyframe, or use a VACE model"

    def complete(self, options: GenerationOptions) -> GenerationOptions:
        """Fill in the strength and the control that were left to the model."""
        strength = self.strength if options.strength is None else options.strength
        if self.strength_is_noise and not 0 < strength <= 1:
            raise UserError(f"The strength is {strength:g}; for video-to-video give a noise level above 0, up to 1.")
        control = self.control if options.control is True and self.control else options.control
        return replace(options, strength=strength, control=control)  # type: ignore[arg-type]

    def sampling(self, options: GenerationOptions) -> Sampling:
        """Apply the preset, and then one call's options, to the model's own sampling."""
        return choose_sampling(self.own_sampling, self.preset, options)

    def check(self, coarse: CoarseInput) -> None:
        """Refuse stills that the model cannot take."""
        if coarse.reference and not self.takes_reference:
            raise UserError(f"This model cannot take the reference {coarse.reference}; {self.stills_fix}.")
        if self.keyframes == ANY_FRAME:
            return
        ends = {"first": 0, "last": coarse.num_frames - 1}
        limit = f"a keyframe only as the {' or '.join(self.keyframes)} frame" if self.keyframes else "no keyframes"
        for frame, image in coarse.keyframes.items():
            if frame not in [ends[end] for end in self.keyframes]:
                raise UserError(f"This model takes {limit}, so it cannot use {image}; {self.stills_fix}.")

    def report_unused(self, options: GenerationOptions) -> None:
        """Name each of the `complete` options that another one, or the model, leaves without effect."""
        sampling, preset = self.sampling(options), self.preset
        num_steps, (start, end) = sampling.num_inference_steps, options.control_range
        if (own := preset_steps(self.own_sampling, preset)) and own != num_steps:
            say_once(f"The {own} steps of the preset {preset} are not used, since {num_steps} were asked for.")
        if options.shift is not None and num_steps == 1:
            say_once("The shift is not used, since there is only one step.")
        if options.negative_prompt and sampling.guidance_scale <= 1:
            say_once("The negative prompt is not used, since guidance is off; give a guidance scale above 1.")
        if (scale := options.guidance_scale) is not None and scale < 1:
            say_once(f"The guidance scale {scale:g} is not used: below 1, guidance is off, as at 1.")
        if not options.is_controlled and (options.mask is not None or (start, end) != (0, 1)):
            say_once("The mask and the control range are not used, since control is off; give a strength above 0.")
        elif self.strength_is_noise and (start, end) != (0, 1):
            say_once("The control range is not used: video-to-video sees the input only where it starts.")
        elif not any(start <= step / num_steps < end for step in range(num_steps)):
            cause = f"the control range {start:g} to {end:g} holds none of the {num_steps} steps"
            say_once(f"The input is not used: {cause}.")
        if isinstance(options.control, str) and not self.control:
            say_once(f"The control {options.control} is not used: it is for VACE, and this model sees the input as is.")
        if options.depth is not None and not (self.control and options.control == "depth"):
            say_once("The depth pass is not used: it is for a VACE model whose control is depth.")
