"""C2R#: DINO features of the coarse frames control the prior, through the adapters."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import torch
from torch import Tensor

from c2r.console import say_once
from c2r.generation.methods.base import Method, Preview, Window, quantised
from c2r.generation.options import GenerationOptions
from c2r.generation.windowing.windows import pad
from c2r.media.frames import Frames, size_of
from c2r.models.control import ControlScale
from c2r.models.controlled import ControlledModel
from c2r.models.stills import StillSettings, without_lora
from c2r.priors.sampling import Sampling
from c2r.priors.stills import REFERENCE, Stills
from c2r.runtime.tensors import to_frames, to_tensor, to_unit


class C2RMethod(Method):
    """With control off, the prior runs alone, or with only the stills."""

    def __init__(self, model: ControlledModel, prompt: str, options: GenerationOptions, sampling: Sampling) -> None:
        self.model, self.prompt, self.options, self.sampling = model, prompt, options, sampling
        self.num_pixels = math.prod(sampling.size or model.clip.size)
        self.size_multiple = math.lcm(model.prior.shape.size_multiple, model.encoder.spec.cell)
        self.window_length, self.frames_per_latent = model.clip.num_frames, model.prior.shape.frames_per_latent
        self.blends_keyframes = model.adapters.still_settings is not None

    @cached_property
    def text(self) -> Tensor:
        return self.model.prior.encode_text([self.prompt])

    def __call__(
        self,
        window: Window,
        generator: torch.Generator,
        on_step: Callable[[float], None],
        on_preview: Preview | None = None,
    ) -> Frames:
        has_stills = bool(window.keyframes) or window.reference is not None
        preview = None if on_preview is None else lambda video: on_preview(to_frames(video[0]))
        if self.options.is_controlled or has_stills:
            video = self._sample(window, self.model.adapters.still_settings, generator, on_step, preview)
        else:
            with without_lora(self.model.adapters):
                video = self._sample(window, None, generator, on_step, preview)
        return quantised(video[0, : len(window.coarse)], self.options.bit_depth)

    def _sample(
        self,
        window: Window,
        settings: StillSettings | None,
        generator: torch.Generator,
        on_step: Callable[[float], None],
        on_preview: Callable[[Tensor], None] | None,
    ) -> Tensor:
        model, prior, options, coarse = self.model, self.model.prior, self.options, window.coarse
        on_device = partial(to_tensor, device=prior.device)
        num_frames = prior.shape.whole_frames(len(coarse))
        start = None if window.start is None else on_device(window.start[None])
        kept = None if window.kept is None else on_device(pad(window.kept, num_frames)[None])
        if not (options.is_controlled or settings or prior.shape.known_frames):
            size = size_of(coarse[0])
            return prior.sample(self.text, size, num_frames, self.sampling, generator, start, on_step, kept, on_preview)

        pixels, mask = on_device(pad(coarse, num_frames)).tensor_split([3], dim=1)
        keyframes = {frame: on_device(image) for frame, image in window.keyframes.items()}
        stills = known = None
        if settings:
            reference = [] if window.reference is None else [(REFERENCE, on_device(window.reference))]
            if len(keyframes) + len(reference) > settings.num_places:
                say_once(
                    f"A window has more stills than the {settings.num_places} that this model sees at once. Its "
                    "earliest keyframes come first: later ones are only blended in, and a reference is left out there."
                )
            stills = Stills.of([[*keyframes.items(), *reference]], settings.num_places, pixels[0])
        if prior.shape.known_frames:
            ends = [
                (0, keyframes.get(0) if start is None else start[0, 0]),
                (num_frames - 1, keyframes.get(len(coarse) - 1)),
            ]
            known = Stills.of([[(frame, image) for frame, image in ends if image is not None]], 2, pixels[0])
        if start is None and 0 in keyframes and prior.shape.known_frames == ("first",):  # other priors draw the frame
            start = keyframes[0][None, None]
        strength = (options.strength or 1.0) if options.is_controlled else 0.0
        scale = ControlScale(strength, options.control_range, to_unit(mask)[None] if mask.numel() else None)
        features = window.once(model.encoder, lambda: model.encoder.control_features(pixels))[None]
        return model.sample_floats(
            features, self.text, self.sampling, generator, start, scale, on_step, stills, known, kept, on_preview
        )
