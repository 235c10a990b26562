"""VACE, Wan with a control branch of its own, on the stock `WanVACEPipeline`."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from diffusers import WanVACEPipeline
from PIL import Image
from torch import Tensor

from c2r.errors import UserError
from c2r.priors.sampling import Sampling
from c2r.priors.standalone import NEGATIVE_PROMPT, Edit, StandalonePrior, StandaloneSettings, StandaloneSource
from c2r.priors.wan.conditioning import Inputs, KnownLatents
from c2r.priors.wan.prior import WanPrior
from c2r.priors.wan.schedulers import fresh_scheduler, start_at
from c2r.priors.wan.source import WanSource
from c2r.runtime.tensors import to_frames, to_unit

BLANK = 127
"""VACE's grey for what it is told nothing about."""
SHIFT = 16.0
"""That of VACE's own script. The scheduler in its diffusers folder has Wan's 3."""


class VacePrior(WanPrior, StandalonePrior):
    """With one expert or two."""

    def edit(
        self,
        edit: Edit,
        text: Tensor,
        sampling: Sampling,
        generator: torch.Generator,
        on_step: Callable[[float], None],
        on_preview: Callable[[Tensor], None] | None = None,
    ) -> Tensor:
        """The first frames are shown to VACE, and their latents pinned too, so that joins hold at any strength."""
        video, is_generated = _vace_inputs(edit)
        num_frames, size, progress = len(video), (video.shape[3], video.shape[2]), 0.0
        references = [] if edit.reference is None else [Image.fromarray(to_frames(edit.reference))]
        skipped = len(references)  # each is denoised as one more latent frame, before the video's
        noise = self._noise(1, size, num_frames + skipped * self.shape.frames_per_latent, generator)
        start = None if edit.start is None else edit.start[None]
        known = KnownLatents(self, noise[:, :, skipped:], start, None, sampling.max_overlap_noise)

        def constrain(latents: Tensor, sigma: float) -> Tensor:
            return torch.cat([latents[:, :, :skipped], known(latents[:, :, skipped:], sigma)], dim=2)

        def advance(share: float) -> None:
            nonlocal progress
            progress = share
            on_step(share)

        def within_range(_expert: Any, _arguments: Any, inputs: dict[str, Tensor]) -> Inputs:
            is_controlled = edit.control_range[0] <= progress < edit.control_range[1]
            return (), inputs | {"control_hidden_states_scale": inputs["control_hidden_states_scale"] * is_controlled}

        self.pipeline.scheduler = start_at(fresh_scheduler(self.scheduler, sampling, generator), 0)
        with ExitStack() as hooks:
            for expert in self.experts.values():
                hooks.enter_context(expert.register_forward_pre_hook(within_range, with_kwargs=True))
            latents = self._denoise(
                *(text, constrain(noise, 1.0), size, num_frames, sampling, constrain, advance, on_preview),
                video=to_unit(video)[None],
                mask=is_generated.float()[None],
                reference_images=references or None,
                conditioning_scale=float(edit.strength),
            )
        return self.codec.decode(latents[:, :, skipped:])

    def enable_context_parallel(self) -> None:
        raise UserError("diffusers cannot split VACE among GPUs; use one GPU, or one for each video of a folder.")


def _vace_inputs(edit: Edit) -> tuple[Tensor, Tensor]:
    """Return VACE's video and mask. It follows the video where the mask is true, and copies it elsewhere."""
    video = edit.video.clone()
    if edit.mask is not None:
        video = (BLANK + (video.float() - BLANK) * to_unit(edit.mask)).round().to(torch.uint8)
    is_generated = torch.ones_like(video[:, :1], dtype=torch.bool)
    if edit.kept is not None:
        is_generated = edit.kept[:, 3:] < 128
        video = torch.where(is_generated, video, edit.kept[:, :3])
    if edit.start is not None:
        video[: len(edit.start)], is_generated[: len(edit.start)] = edit.start, False
    return video, is_generated


class VaceSource(WanSource, StandaloneSource):
    """A `WanVACEPipeline` on disk or on the hub."""

    pipeline_class, prior_class = WanVACEPipeline, VacePrior
    fingerprinted = (*WanSource.fingerprinted, "vace_patch_embedding.weight")  # a fine-tune may leave Wan as it is

    @property
    def settings(self) -> StandaloneSettings:
        sampling = Sampling(negative_prompt=NEGATIVE_PROMPT, shift=SHIFT)
        return StandaloneSettings("vace", sampling, *self.clip, control="depth", takes_reference=True)
