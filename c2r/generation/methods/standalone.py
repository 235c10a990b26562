"""The methods of published models, VACE and video-to-video, which follow the input with no adapters."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from c2r.generation.methods.base import Depth, Method, Preview, Window, quantised
from c2r.generation.methods.controls import DepthControl, grey
from c2r.generation.options import GenerationOptions
from c2r.generation.windowing.windows import pad
from c2r.media.frames import Frame, Frames, Size, resize, size_of
from c2r.priors.sampling import Sampling
from c2r.priors.standalone import Edit, StandalonePrior, StandaloneSettings
from c2r.runtime.tensors import to_frames, to_tensor


@dataclass
class StandaloneModel:
    """A loaded one. Its depth model loads when it is first needed, which with a Z pass is never."""

    prior: StandalonePrior
    settings: StandaloneSettings
    sampling: Sampling
    depth_model: str

    @cached_property
    def depth_estimator(self) -> Callable[[Frame], NDArray[np.float32]]:
        from c2r.models.depth import DepthEstimator  # transformers' image processors are slow to import

        return DepthEstimator(self.depth_model, self.prior.device)


class StandaloneMethod(Method):
    """Prepares each window's control, and hands it to the model with all that must be kept."""

    blends_keyframes = True

    def __init__(
        self,
        model: StandaloneModel,
        prompt: str,
        options: GenerationOptions,
        sampling: Sampling,
        reference_size: Size | None = None,
    ) -> None:
        """`options` are complete. `reference_size` is the reference's own, whose aspect is given back to it."""
        self.model, self.prompt, self.options, self.sampling = model, prompt, options, sampling
        self.reference_size, shape = reference_size, model.prior.shape
        self.num_pixels, self.window_length = math.prod(model.settings.size), model.settings.num_frames
        self.size_multiple, self.frames_per_latent = shape.size_multiple, shape.frames_per_latent
        self.control = options.control if model.settings.control and options.is_controlled else "rgb"
        self.surveys_shots = self.control == "depth"
        self.depth = DepthControl(lambda frame: model.depth_estimator(frame))

    def survey(self, shot: Iterator[tuple[Frame, Depth | None]]) -> None:
        self.depth.survey(shot)

    def __call__(
        self,
        window: Window,
        generator: torch.Generator,
        on_step: Callable[[float], None],
        on_preview: Preview | None = None,
    ) -> Frames:
        prior, options, count = self.model.prior, self.options, len(window.coarse)
        num_frames = prior.shape.whole_frames(count)

        def on_device(pictures: Frames | None) -> Tensor | None:
            return None if pictures is None else to_tensor(pictures, prior.device)

        def padded(frames: Frames | None) -> Frames | None:
            return None if frames is None else pad(frames, num_frames)

        mask = window.coarse[..., 3:] if options.is_controlled else np.zeros_like(window.coarse[..., :1])
        edit = Edit(
            to_tensor(pad(self._control(window), num_frames), prior.device),
            options.strength if options.is_controlled and options.strength else 1.0,
            options.control_range if options.is_controlled else (0.0, 1.0),
            mask=on_device(padded(mask if mask.size else None)),
            start=on_device(window.start),
            kept=on_device(padded(_kept_with_keyframes(window))),
            reference=on_device(self._reference(window)),
        )
        preview = None if on_preview is None else lambda video: on_preview(to_frames(video[0]))
        video = prior.edit(edit, prior.encode_text([self.prompt]), self.sampling, generator, on_step, preview)
        return quantised(video[0, :count], options.bit_depth)

    def _control(self, window: Window) -> Frames:
        frames = np.ascontiguousarray(window.coarse[..., :3])
        if self.control == "depth":
            key = ("depth", self.model.depth_model, self.depth.black, self.depth.white)
            return window.once(key, lambda: torch.from_numpy(self.depth(frames, window.depth))).cpu().numpy()
        return grey(frames) if self.control == "grey" else frames

    def _reference(self, window: Window) -> Frame | None:
        """VACE draws what a reference shows, so a stretched one would give stretched things."""
        if window.reference is None or self.reference_size is None:
            return window.reference
        scale = min(side / own for side, own in zip(size_of(window.reference), self.reference_size, strict=True))
        width, height = (max(self.size_multiple, round(own * scale)) for own in self.reference_size)
        return resize(window.reference, (width, height))


def _kept_with_keyframes(window: Window) -> Frames | None:
    """A keyframe is a frame that is kept whole."""
    if not window.keyframes:
        return window.kept
    kept = np.zeros((*window.coarse.shape[:3], 4), np.uint8) if window.kept is None else window.kept.copy()
    for frame, image in window.keyframes.items():
        kept[frame, ..., :3], kept[frame, ..., 3] = image, 255
    return kept
