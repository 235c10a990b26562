"""A plain text-to-video Wan as video-to-video: noise the input, and denoise it from there (SDEdit).

The result is `WanVideoToVideoPipeline`'s. It runs in `WanPipeline`, since that one also takes two experts, and TI2V-5B.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from c2r.console import say_once
from c2r.errors import UserError
from c2r.priors.base import pool_to_grid
from c2r.priors.sampling import Sampling
from c2r.priors.standalone import NEGATIVE_PROMPT, Edit, StandalonePrior, StandaloneSettings, StandaloneSource
from c2r.priors.wan.conditioning import KnownLatents
from c2r.priors.wan.prior import WanPrior
from c2r.priors.wan.schedulers import fresh_scheduler, start_at
from c2r.priors.wan.source import WanSource
from c2r.runtime.tensors import to_unit

NOISE_LEVEL, NOISE_TOLERANCE = 0.8, 0.05


class VideoToVideoPrior(WanPrior, StandalonePrior):
    """Strength is a noise level, where diffusers' is a share of the steps, whose noise depends on the shift."""

    def edit(
        self,
        edit: Edit,
        text: Tensor,
        sampling: Sampling,
        generator: torch.Generator,
        on_step: Callable[[float], None],
        on_preview: Callable[[Tensor], None] | None = None,
    ) -> Tensor:
        """Under a mask each latent has its own level, 1 where it is black, and follows the input down to that level."""
        video, kept = edit.video[None], None
        num_frames, size = len(edit.video), (video.shape[4], video.shape[3])
        if edit.kept is not None:
            video = torch.where(edit.kept[:, 3:] < 128, video, edit.kept[:, :3])
            kept = torch.cat([video, edit.kept[None, :, 3:]], dim=2)
        clean, noise = self.encode_video(video), self._noise(1, size, num_frames, generator)
        start = None if edit.start is None else edit.start[None]
        known = KnownLatents(self, noise, start, kept, sampling.max_overlap_noise)

        scheduler = fresh_scheduler(self.scheduler, sampling, generator)
        scheduler.set_timesteps(sampling.num_inference_steps)
        sigmas = scheduler.sigmas[:-1].to(self.device)
        levels = sigmas[(sigmas - edit.strength).abs().argmin()]
        if abs(levels - edit.strength) > NOISE_TOLERANCE:
            say_once(f"The noise level is {levels:.2f}: no step starts nearer to {edit.strength:g}; give more steps.")
        if edit.mask is not None:
            levels = torch.lerp(sigmas[0], levels, pool_to_grid(to_unit(edit.mask)[None], clean.shape[2:]))
        first_step = int((sigmas >= levels.max()).sum()) - 1

        def constrain(latents: Tensor, sigma: float) -> Tensor:
            level = clean.new_tensor(sigma)
            return known(torch.where(level >= levels, (1 - level) * clean + level * noise, latents), sigma)

        self.pipeline.scheduler, latents = start_at(scheduler, first_step), constrain(noise, float(sigmas[first_step]))
        return self.codec.decode(
            self._denoise(text, latents, size, num_frames, sampling, constrain, on_step, on_preview)
        )


class VideoToVideoSource(WanSource, StandaloneSource):
    """A `WanPipeline` on disk or on the hub."""

    prior_class = VideoToVideoPrior

    @property
    def settings(self) -> StandaloneSettings:
        if "last" in self.shape.known_frames:
            raise UserError(f"{self.name} is an image-to-video model; give a text-to-video one, or a VACE.")
        sampling = Sampling(negative_prompt=NEGATIVE_PROMPT)
        return StandaloneSettings("video-to-video", sampling, *self.clip, strength=NOISE_LEVEL)
