"""Fit Wan into the memory that a GPU has free, by diffusers' offloading, tiling and fp8 storage."""

from dataclasses import dataclass
from typing import Any

import torch

from c2r.errors import UserError
from c2r.models.offloading import offload_blocks, offload_layers
from c2r.models.wan import WanFolder

OFFLOADS = ("none", "model", "blocks")
"""From the quickest to the leanest: all on the GPU; one large model at a time; one block at a time."""
MARGIN, WORKSPACE = 1.25, 1e9
"""For the allocator's waste on activations, and for CUDA's libraries."""
PINNING_WASTE = 1.05
"""For the unused ends of the buffers in which `c2r.models.offloading` packs weights."""
BYTES_PER_WIDTH, BYTES_PER_FFN = 36, 4
"""For each token: what a block, and the control tokens of two experts, hold at the peak."""
VAE_BYTES_PER_PIXEL, TILE_PIXELS, VIDEO_BYTES_PER_PIXEL = 24_000, 256 * 256, 48
"""Wan's VAE works on four frames at a time, so the first counts one frame's pixels. The last counts every frame's."""


@dataclass(frozen=True)
class Needs:
    """Estimated bytes."""

    experts: float
    num_experts: int
    num_blocks: int
    text_encoder: float
    resident: float
    """The VAE, the encoder and the adapters, which never leave."""
    denoising: float
    num_pixels: int
    num_frames: int

    @classmethod
    def of(
        cls, wan: WanFolder, size: tuple[int, int], num_frames: int, dtype: torch.dtype, fp8: bool, others: float
    ) -> "Needs":
        """Go by the files' headers. `others` is what the encoder, the adapters and any LoRAs take."""
        wan.download()
        expert, num_pixels = wan.num_weights(wan.parts[0]), size[0] * size[1]
        tokens = num_pixels // 16**2 * (num_frames // 4 + 1)
        denoising = tokens * (BYTES_PER_WIDTH * wan.width + BYTES_PER_FFN * wan.config["ffn_dim"]) * dtype.itemsize / 2
        return cls(
            len(wan.parts) * expert * (1.02 if fp8 else dtype.itemsize),  # a few layers are not cast
            len(wan.parts),
            wan.config["num_layers"],
            wan.num_weights("text_encoder") * dtype.itemsize,
            4 * wan.num_weights("vae") + others,
            denoising,
            num_pixels,
            num_frames,
        )

    @property
    def main_memory(self) -> float:
        """What offloading keeps in main memory. With `blocks` it is pinned, and so cannot be swapped out."""
        return PINNING_WASTE * (self.experts + self.text_encoder)

    def peak(self, offload: str, is_tiled: bool) -> float:
        """Return the most that is in use at once."""
        expert = self.experts / self.num_experts
        weights, text_encoder = {  # what stays while Wan runs, and what comes before it
            "none": (self.experts + self.text_encoder, 0.0),
            "model": (expert, self.text_encoder),
            "blocks": (5 * expert / self.num_blocks, self.text_encoder / 4),  # UMT5's embedding is a fifth
        }[offload]
        decoding = VAE_BYTES_PER_PIXEL * (min(TILE_PIXELS, self.num_pixels) if is_tiled else self.num_pixels)
        video = VIDEO_BYTES_PER_PIXEL * self.num_pixels * self.num_frames
        working = max(weights + MARGIN * max(self.denoising, decoding), text_encoder)
        return working + self.resident + MARGIN * video + WORKSPACE

    def choose(self, free: float, offload: str = "auto") -> tuple[str, bool]:
        """Return the offload, and whether to tile the VAE, which changes the picture a little and so comes last."""
        if offload not in ("auto", *OFFLOADS):
            raise UserError(f"There is no offload '{offload}'; choose from auto, {', '.join(OFFLOADS)}.")
        choices = [(mode, tiled) for tiled in (False, True) for mode in OFFLOADS if offload in ("auto", mode)]
        return next((choice for choice in choices if self.peak(*choice) <= free), choices[-1])


def arrange(pipeline: Any, experts: list[Any], device: torch.device, offload: str, is_tiled: bool, fp8: bool) -> None:
    """Put a pipeline to work on `device`. The VAE, which is small, stays there."""
    for expert in experts if fp8 else ():
        expert.enable_layerwise_casting(torch.float8_e4m3fn)
    if is_tiled and hasattr(pipeline.vae, "enable_tiling"):
        pipeline.vae.enable_tiling()
    if offload == "none":
        pipeline.to(device)
    elif offload == "model":
        pipeline.model_cpu_offload_seq = pipeline.model_cpu_offload_seq.removesuffix("->vae")
        pipeline._exclude_from_cpu_offload = ["vae"]
        # Given no index, diffusers would take GPU 0, and not this rank's.
        pipeline.enable_model_cpu_offload(device=torch.empty(0, device=device).device)
    else:
        pipeline.vae.to(device)
        offload_layers(pipeline.text_encoder, device)
        for expert in experts:
            offload_blocks(expert, device)
