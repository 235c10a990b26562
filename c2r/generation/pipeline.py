"""Coarse video and a prompt in, photoreal video out."""

import os
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
import torch

from c2r.console import progress, say_once
from c2r.generation.frames import generate_frames
from c2r.generation.inputs import CoarseInput
from c2r.generation.load_options import LoadOptions
from c2r.generation.methods.c2r import C2RMethod, check_stills
from c2r.generation.options import GenerationOptions
from c2r.generation.presets import STEPS, choose_sampling, fitted_shift
from c2r.generation.records import model_record, video_record
from c2r.media.frames import Frame, Frames
from c2r.media.video import Video, VideoSource
from c2r.models.controlled import ControlledModel
from c2r.priors.sampling import Sampling


class C2RPipeline:
    """Runs a trained model over a video of any length, size and frame rate.

    Example:
        >>> pipeline = C2RPipeline.from_pretrained("runs/demo/model")
        >>> pipeline("blockout.mp4", prompt="a living room").save("out.mp4")
    """

    def __init__(self, model: ControlledModel, /, preset: str | None = None, **record: Any) -> None:
        """`record` goes into each video's metadata."""
        self.model, self.preset, self.record = model, preset, record | {"preset": preset}
        self.fps = model.clip.fps

    @classmethod
    def from_pretrained(
        cls,
        model: str | os.PathLike[str],
        prior: str | None = None,
        device: str | torch.device | None = None,
        dtype: torch.dtype | None = None,
        **options: Any,
    ) -> Self:
        """Load an export from its folder or hub id. The other arguments are those of `LoadOptions`."""
        load_options = LoadOptions(prior, device, dtype, **options)
        export = load_options.open(model)
        return cls(load_options.load(export), **model_record(model, export, load_options))

    def __call__(self, video: VideoSource, prompt: str, **options: Any) -> Video[Frames]:
        """Generate the whole video in memory. The arguments are those of `lazily`."""
        result = self.lazily(video, prompt, **options)
        return Video(np.stack(list(result.frames)), result.fps, result.sound, result.record, result.inputs)

    def stream(self, video: VideoSource, prompt: str, **options: Any) -> Iterator[Frame]:
        """Yield the frames one by one. The arguments are those of `lazily`."""
        return self.lazily(video, prompt, **options).frames

    def lazily(
        self,
        video: VideoSource,
        prompt: str,
        *,
        show_progress: bool = False,
        on_progress: Callable[[float], None] = lambda _: None,
        **options: Any,
    ) -> Video[Iterator[Frame]]:
        """Return a video whose frames are made as they are read, so that its `save` runs in constant memory.

        Args:
            video: A video, an image, a folder of frames, or uint8 frames of shape (frames, height, width, 3).
            prompt: What the result should show.
            show_progress: Draw a progress bar on a terminal.
            on_progress: Called after each step with the share that is done. It may raise to cancel.
            options: The fields of `GenerationOptions`.
        """
        settings, preset = GenerationOptions(**options), self.preset
        coarse = CoarseInput(video, settings, self.fps)
        check_stills(coarse, self.model.adapters.still_settings, self.model.prior.shape)
        sampling = choose_sampling(self.model.sampling, preset, settings)
        if settings.shift is None and preset != "lightning":  # whose LoRA was trained at one shift
            sampling.shift = fitted_shift(self.model.sampling, self.model.prior.shift, sampling.num_inference_steps)
        _report_unused(settings, sampling, preset)
        frames = generate_frames(C2RMethod(self.model, prompt, settings, sampling), coarse, settings, on_progress)
        if show_progress:
            frames = progress(frames, "Generating", coarse.num_frames)
        record = video_record(coarse, prompt, settings, sampling) | self.record if settings.record else {}
        return Video(frames, coarse.rate, coarse.video.sound, record, coarse.paths)


def _report_unused(options: GenerationOptions, sampling: Sampling, preset: str | None) -> None:
    """Name each option that another one, or the model's own sampling, leaves without effect."""
    num_steps, (start, end) = sampling.num_inference_steps, options.control_range
    if preset in STEPS and num_steps != STEPS[preset]:
        say_once(f"The preset {preset} is not used: it only sets the number of steps, and {num_steps} were asked for.")
    if options.shift is not None and num_steps == 1:
        say_once("The shift is not used, since there is only one step.")
    if options.negative_prompt and sampling.guidance_scale <= 1:
        say_once("The negative prompt is not used, since guidance is off; give a guidance scale above 1.")
    if options.guidance_scale is not None and options.guidance_scale < 1:
        say_once(f"The guidance scale {options.guidance_scale:g} is not used: below 1, guidance is off, as at 1.")
    if not options.is_controlled and (options.mask is not None or (start, end) != (0, 1)):
        say_once("The mask and the control range are not used, since control is off; give a strength above 0.")
    elif not any(start <= step / num_steps < end for step in range(num_steps)):
        say_once(f"The input is not used: the control range {start:g} to {end:g} holds none of the {num_steps} steps.")
