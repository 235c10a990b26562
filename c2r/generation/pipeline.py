"""Coarse video and a prompt in, photoreal video out."""

import dataclasses
import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from c2r.console import progress
from c2r.errors import UserError
from c2r.generation.inputs import Inputs
from c2r.generation.joins import ColourAnchor, Overlap, joined
from c2r.generation.loading import Loading
from c2r.generation.options import Options
from c2r.generation.windows import pad, shots
from c2r.media.frames import Frame, Frames, fit_size, resize, size_of
from c2r.media.video import Video, VideoSource
from c2r.models.controlled import ControlledWan
from c2r.models.exports import locate_export
from c2r.models.influence import Influence
from c2r.models.pretrained import fingerprint
from c2r.models.prior import Sampling
from c2r.models.tensors import to_frames, to_tensor, to_unit


class C2RPipeline:
    """Runs a trained model over a video of any length, size and frame rate.

    Example:
        >>> pipeline = C2RPipeline.from_pretrained("runs/demo/model")
        >>> pipeline("blockout.mp4", prompt="a living room").save("out.mp4")
    """

    def __init__(self, model: ControlledWan, /, **record: Any) -> None:
        """`record` goes into each video's metadata."""
        self.model, self.record = model, record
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
        """Load an export from its folder or hub id. The other arguments are those of `Loading`."""
        folder, loading = locate_export(model), Loading(prior, device, dtype, **options)
        loaded = loading.load(folder)
        return cls(  # names, not paths, since videos are passed around
            loaded,
            model=folder.resolve().name if folder == Path(model) else model,
            weights=fingerprint(loaded.adapters.parameters()),
            preset=loading.preset,
            loras=[dataclasses.asdict(lora) | {"source": Path(lora.source).name} for lora in loading.loras],
        )

    def __call__(self, video: VideoSource, prompt: str, **options: Any) -> Video[Frames]:
        """Generate the whole video in memory. The arguments are those of `lazily`."""
        result = self.lazily(video, prompt, **options)
        return Video(np.stack(list(result.frames)), result.fps, result.sound, result.record)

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
            options: The fields of `Options`.
        """
        asked = Options(**options)
        given = {name: getattr(asked, name) for name in ("negative_prompt", "num_inference_steps", "guidance_scale")}
        given["guidance_scale_2"] = asked.guidance_scale
        sampling = dataclasses.replace(self.model.sampling, **{k: v for k, v in given.items() if v is not None})
        inputs = Inputs(video, asked, self.fps)
        frames = _Run(self.model, inputs, prompt, asked, sampling, on_progress).frames()
        record = {"prompt": prompt, **self.record, **vars(asked), **{name: getattr(sampling, name) for name in given}}
        record |= {"mask": asked.mask is not None, "fps": float(inputs.rate)}
        shown = progress(frames, "Generating", inputs.num_frames) if show_progress else frames
        return Video(shown, inputs.rate, inputs.video.sound, record)


class _Run:
    """One video in the making."""

    def __init__(
        self,
        model: ControlledWan,
        inputs: Inputs,
        prompt: str,
        options: Options,
        sampling: Sampling,
        on_progress: Callable[[float], None],
    ) -> None:
        self.model, self.inputs, self.prompt, self.options = model, inputs, prompt, options
        self.sampling, self.on_progress = sampling, on_progress
        self.is_controlled, self.num_done = options.control and options.strength > 0, 0
        self.overlap = Overlap.of(model.clip.num_frames, model.prior.frames_per_latent)

    def frames(self) -> Iterator[Frame]:
        """Each shot comes out as it would if it were given alone."""
        model, shown = self.model, self.inputs.video.info.size
        num_pixels = math.prod(self.sampling.size or model.clip.size)
        multiple = math.lcm(model.prior.size_multiple, model.encoder.spec.cell)
        coarse = self.inputs.frames(fit_size(shown, num_pixels, multiple))
        try:
            self.text = model.prior.encode_text([self.prompt])
            for shot in shots(coarse) if self.is_controlled else [(np.zeros_like(frame) for frame in coarse)]:
                self.generator, self.anchor = torch.Generator().manual_seed(self.options.seed), ColourAnchor()
                for frame in joined(shot, model.clip.num_frames, self.overlap, self._window):
                    self.num_done += 1
                    yield resize(frame, fit_size(shown, num_pixels, 2))
        except torch.OutOfMemoryError as error:
            raise UserError("The GPU ran out of memory; free some, or add --offload blocks or --fp8.") from error

    def _window(self, window: Frames, start: Frames | None) -> Frames:
        prior, length, options = self.model.prior, self.model.clip.num_frames, self.options
        pinned = None if start is None else to_tensor(start[None], prior.device)

        is_last = len(window) < length or self.num_done + length == self.inputs.num_frames
        num_fresh = len(window) if is_last else self.overlap.stride(length)

        def on_step(share: float) -> None:
            self.on_progress(min(1.0, (self.num_done + share * num_fresh) / self.inputs.num_frames))

        if self.is_controlled:
            coarse, mask = to_tensor(pad(window, length), prior.device).tensor_split([3], dim=1)
            influence = Influence(
                options.strength, options.control_range, to_unit(mask)[None] if mask.numel() else None
            )
            features = self.model.encoder.control_features(coarse)[None]
            made = self.model.sample(features, self.text, self.sampling, self.generator, pinned, influence, on_step)
        else:
            made = prior.sample(self.text, size_of(window[0]), length, self.sampling, self.generator, pinned, on_step)
        frames = to_frames(made[0, : len(window)])
        return self.anchor(frames, window) if options.hold_colour else frames
