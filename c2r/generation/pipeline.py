"""Coarse video and a prompt in, photoreal video out."""

import dataclasses
import os
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import torch

from c2r.console import progress
from c2r.errors import UserError
from c2r.generation.windows import pad, windows
from c2r.media.frames import Frame, resize, size_of
from c2r.media.video import Video, VideoSource, fit_video
from c2r.models.controlled import ControlledWan
from c2r.models.exports import locate_export
from c2r.models.placement import Placement
from c2r.models.precision import best_device, frozen_dtype
from c2r.models.tensors import to_frames, to_tensor

SEED = 4321
"""The paper's."""


class C2RPipeline:
    """Runs a trained model over a video of any length, size and frame rate.

    Example:
        >>> pipeline = C2RPipeline.from_pretrained("runs/demo/model")
        >>> pipeline("blockout.mp4", prompt="a living room").save("out.mp4")
    """

    def __init__(self, model: ControlledWan) -> None:
        self.model = model
        self.fps = model.clip.fps

    @classmethod
    def from_pretrained(
        cls,
        model: str | os.PathLike[str],
        prior: str | None = None,
        device: str | torch.device | None = None,
        dtype: torch.dtype | None = None,
    ) -> Self:
        """Load an exported model.

        Args:
            model: Its folder or hub id.
            prior: Where its prior is now, if not where it was in training. Another prior is refused.
            device: By default, a CUDA GPU if there is one.
            dtype: The prior's. By default bf16 on a GPU that has it, and fp32 elsewhere.
        """
        device = torch.device(device or best_device())
        return cls(ControlledWan.load(locate_export(model), prior, Placement(device, dtype or frozen_dtype(device))))

    def __call__(self, video: VideoSource, prompt: str, **options: Any) -> Video:
        """Generate the whole video in memory. The arguments are those of `stream`."""
        return Video(np.stack(list(self.stream(video, prompt, **options))), self.fps)

    def stream(
        self,
        video: VideoSource,
        prompt: str,
        *,
        negative_prompt: str | None = None,
        num_inference_steps: int | None = None,
        guidance_scale: float | None = None,
        seed: int = SEED,
        control: bool = True,
        show_progress: bool = False,
    ) -> Iterator[Frame]:
        """Yield generated frames at `self.fps`, in constant memory.

        The video is made in windows of the trained length. Each is held to start on the last frame of the
        one before, encoded afresh because the causal VAE treats a window's first frame differently.

        Args:
            video: A file, or uint8 frames of shape (frames, height, width, 3) at `self.fps`.
            prompt: What the result should show.
            negative_prompt: What guidance steers away from. This and the next two default to the model's own.
            num_inference_steps: Denoising steps.
            guidance_scale: Classifier-free guidance; 1 turns it off.
            seed: Decides the noise.
            control: With False the prior runs alone, and `video` gives only the size and length.
            show_progress: Draw a progress bar on a terminal.
        """
        given: dict[str, Any] = {
            "negative_prompt": negative_prompt,
            "num_inference_steps": num_inference_steps,
            "guidance_scale": guidance_scale,
            "guidance_scale_2": guidance_scale,
        }
        sampling = dataclasses.replace(self.model.sampling, **{k: v for k, v in given.items() if v is not None})
        if sampling.num_inference_steps < 1:
            raise UserError(f"{sampling.num_inference_steps} denoising steps make no video; ask for 1 or more.")
        encoder, prior, clip = self.model.encoder, self.model.prior, self.model.clip
        size = sampling.size or clip.size
        coarse = fit_video(video, self.fps, size, np.lcm(prior.size_multiple, encoder.spec.cell).item())
        frames = progress(coarse.frames, "Generating", coarse.num_frames) if show_progress else coarse.frames
        text, generator = prior.encode_text([prompt]), torch.Generator().manual_seed(seed)
        overlap = min(1, clip.num_frames - 1)
        start = None
        for window in windows(frames, clip.num_frames, overlap):
            if control:
                features = encoder.control_features(to_tensor(pad(window, clip.num_frames), prior.device))
                result = self.model.sample(features[None], text, sampling, generator, start)
            else:
                result = prior.sample(text, size_of(window[0]), clip.num_frames, sampling, generator, start)
            fresh = result[0, 0 if start is None else overlap : len(window)]
            yield from (resize(frame, coarse.output_size) for frame in to_frames(fresh))
            start = result[:, -overlap:] if overlap else None
