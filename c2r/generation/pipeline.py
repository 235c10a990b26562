"""Coarse video and a prompt in, photoreal video out."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch

from c2r.generation.cache import InputCache
from c2r.generation.delivery import generate_video
from c2r.generation.inputs import CoarseInput
from c2r.generation.load_options import LoadOptions
from c2r.generation.methods.base import Method, Preview
from c2r.generation.methods.c2r import C2RMethod
from c2r.generation.methods.info import ModelInfo
from c2r.generation.methods.opening import OpenModel
from c2r.generation.methods.published import DEFAULT_MODEL
from c2r.generation.methods.standalone import StandaloneMethod, StandaloneModel
from c2r.generation.options import GenerationOptions
from c2r.generation.presets import fitted_shift
from c2r.generation.records import video_record
from c2r.media.frames import Frame, Frames
from c2r.media.video import Video, VideoSource
from c2r.models.controlled import ControlledModel
from c2r.priors.sampling import Sampling


class C2RPipeline:
    """Runs a trained model, or a published one, over a video of any length, size and frame rate.

    Example:
        >>> pipeline = C2RPipeline.from_pretrained("runs/demo/model")
        >>> pipeline("blockout.mp4", prompt="a living room").save("out.mp4")
    """

    def __init__(self, model: ControlledModel | StandaloneModel, /, preset: str | None = None, **record: Any) -> None:
        """`record` goes into each video's metadata."""
        self.model, self.preset, self.record = model, preset, record | {"preset": preset}
        self.fps = self.info.fps

    @property
    def info(self) -> ModelInfo:
        """Its method, what it takes, and its defaults."""
        model = self.model
        if isinstance(model, StandaloneModel):
            return ModelInfo.of_standalone(model.settings, model.sampling, self.preset)
        takes_stills = model.adapters.still_settings is not None
        return ModelInfo.of_c2r(model.clip.fps, model.sampling, self.preset, model.prior.shape, takes_stills)

    @classmethod
    def from_pretrained(
        cls,
        model: str | os.PathLike[str] = DEFAULT_MODEL,
        prior: str | None = None,
        device: str | torch.device | None = None,
        dtype: torch.dtype | None = None,
        **options: Any,
    ) -> Self:
        """Load `vace-1.3b`, `vace-14b`, `editto`, or the folder or hub id of an export, a VACE or a plain Wan.

        The other arguments are those of `LoadOptions`.
        """
        return cls.load(LoadOptions(prior, device, dtype, **options).open(model))

    @classmethod
    def load(cls, opened: OpenModel) -> Self:
        """Load what `LoadOptions.open` returned."""
        return cls(opened.options.load(opened), **opened.record)

    def __call__(self, video: VideoSource, prompt: str, **options: Any) -> Video[Frames]:
        """Generate the whole video in memory. The arguments are those of `lazily`."""
        result = self.lazily(video, prompt, **options)
        return replace(result, frames=np.stack(list(result.frames)))  # type: ignore[arg-type,return-value]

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
        on_preview: Preview | None = None,
        cache: InputCache | None = None,
        **options: Any,
    ) -> Video[Iterator[Frame]]:
        """Return a video whose frames are made as they are read, so that its `save` runs in constant memory.

        Args:
            video: A video, an image, a folder of frames, or uint8 frames of shape (frames, height, width, 3).
            prompt: What the result should show.
            show_progress: Draw a progress bar on a terminal.
            on_progress: Called after each step with the share that is done. It may raise to cancel.
            on_preview: Given rough frames while a window is sampled.
            cache: Give the same one to each take of a shot, so that its input is opened and encoded once.
            options: The fields of `GenerationOptions`.
        """
        info = self.info
        settings = info.complete(GenerationOptions(**options))
        coarse = CoarseInput(video, settings, self.fps, cache)
        settings = replace(settings, bit_depth=coarse.bit_depth)
        info.check(coarse)
        info.report_unused(settings)
        sampling = info.sampling(settings)
        if settings.shift is None and sampling.sigmas is None:  # a distillation was trained at one shift
            sampling.shift = fitted_shift(info.own_sampling, self.model.prior.shift, sampling.num_inference_steps)
        record = video_record(coarse, prompt, settings, sampling) | self.record if settings.record else {}
        method = self._method(coarse, prompt, settings, sampling)
        return generate_video(method, coarse, settings, record, on_progress, on_preview, show_progress)

    def _method(self, coarse: CoarseInput, prompt: str, options: GenerationOptions, sampling: Sampling) -> Method:
        if isinstance(self.model, ControlledModel):
            return C2RMethod(self.model, prompt, options, sampling)
        reference_size = coarse.reference.info.size if coarse.reference else None
        return StandaloneMethod(self.model, prompt, options, sampling, reference_size)
