"""A model's encoder and adapters without its prior, for a program that runs the video model itself."""

import math
import os
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from c2r.errors import UserError
from c2r.exports.format import locate_export
from c2r.exports.model import ModelExport
from c2r.media.frames import Frames, Size, fit_size, resize, size_of
from c2r.models.control import ControlHook, ControlScale, reinjection_weights
from c2r.runtime.tensors import to_tensor


class TokenControl:
    """Applies one expert's adapter to the tokens of a transformer that is not c2r's, for one run of a sampler."""

    def __init__(self, hook: ControlHook, num_reinjections: int) -> None:
        self.hook, self.weights = hook, reinjection_weights(num_reinjections)

    def __call__(self, block: int, tokens: Tensor, grid: Sequence[int], progress: float = 0.0) -> Tensor:
        """Return the input that a block should get in place of `tokens`.

        Args:
            block: Its number. In each pass, go through `C2RAdapters.blocks` in order.
            tokens: (batch, time × rows × columns, width). Every video of the batch gets the same control.
            grid: The time, rows and columns of the tokens.
            progress: The share of the denoising steps that are done.
        """
        if block == 0:
            self.hook.scale.progress = progress
            embedded = tokens.transpose(1, 2).unflatten(2, tuple(grid))  # (batch, width, time, rows, columns)
            tokens = self.hook(self.hook.adapter, (), embedded).flatten(2).transpose(1, 2)
        return self.hook.reinject(self.weights[block], self.hook.adapter, (tokens,))[0] if self.weights else tokens


class C2RAdapters:
    """What a trained model adds to its prior. It loads onto the CPU, and reads only the prior's configs.

    Attributes:
        prior_name: The folder or hub id of the prior that it was trained on.
        shape: That prior's sizes.
        boundary: With two experts, the noise level from which the first one takes the steps.
        clip: The size, length and rate that it was trained at.
        loras: LoRAs that the prior had in training, and must have again.
        blocks: The numbers of the blocks whose input it changes.
    """

    def __init__(self, export: ModelExport) -> None:
        if export.stills:
            raise UserError(
                f"{export.folder} takes stills, for which c2r must run the video model itself; use C2RPipeline "
                "(in ComfyUI, the c2r Generate node), or a model that was trained without stills."
            )
        self.prior_name, self.shape, self.boundary = export.prior.name, export.prior.shape, export.prior.boundary
        self.clip, self.sampling, self.loras = export.clip, export.sampling, export.loras
        self.encoder, self.adapters = export.networks()
        self.blocks = range(max(1, self.adapters.num_reinjections))

    @classmethod
    def from_pretrained(cls, model: str | os.PathLike[str], prior: str | None = None) -> Self:
        """Load an export from its folder or hub id. `prior` says where its prior's configs are now."""
        return cls(ModelExport(locate_export(model), prior, check_weights=False))

    def expert_at(self, sigma: float) -> int:
        """Return the number of the expert that takes a step from this noise level."""
        return int(self.boundary is not None and sigma < self.boundary)

    def encode(self, frames: Frames, size: Size | None = None, device: str | torch.device = "cpu") -> Tensor:
        """Turn a coarse clip into control features, (1, frames, rows, columns, dim) on the CPU.

        Args:
            frames: uint8 (frames, height, width, 3). The last is held until it fills a latent frame.
            size: The width and height to generate at. By default, the clip's aspect at the model's pixel count.
            device: Where the encoder runs. It does not stay there.
        """
        multiple = math.lcm(self.shape.size_multiple, self.encoder.spec.cell)
        size = size or fit_size(size_of(frames[0]), math.prod(self.sampling.size or self.clip.size), multiple)
        if min(size) <= 0 or size[0] % multiple or size[1] % multiple:
            raise UserError(f"The size is {size[0]}×{size[1]}; make both sides positive multiples of {multiple}.")
        pixels = to_tensor(np.stack([resize(frame, size) for frame in frames]), torch.device(device))
        try:
            return self.encoder.to(device).control_features(self._whole_latents(pixels))[None].cpu()
        finally:
            self.encoder.cpu()

    def video_shape(self, features: Tensor) -> tuple[Size, int]:
        """Return the size and the number of frames of the video that these features control."""
        _, num_frames, rows, columns, _ = features.shape
        return (columns * self.encoder.spec.cell, rows * self.encoder.spec.cell), num_frames

    def control(
        self, expert: int, features: Tensor, scale: ControlScale | None = None, device: str | torch.device = "cpu"
    ) -> TokenControl:
        """Copy an expert's adapter to the tokens' device. A mask in `scale` has one frame, or as many as the clip."""
        scale = replace(scale or ControlScale())
        if scale.mask is not None:
            mask = self._whole_latents(scale.mask[0].to(device))
            scale.mask = mask.expand(features.shape[1], -1, -1, -1)[None]
        adapter = deepcopy(self.adapters[str(expert)]).to(device)
        return TokenControl(ControlHook(adapter, features.to(device), scale), self.adapters.num_reinjections)

    def _whole_latents(self, frames: Tensor) -> Tensor:
        return torch.cat([frames, *[frames[-1:]] * (self.shape.whole_frames(len(frames)) - len(frames))])
