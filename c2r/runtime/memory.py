"""Estimate the GPU memory that generating takes, and choose how much to offload."""

from dataclasses import dataclass

from torch import nn

from c2r.errors import UserError

OFFLOADS = ("none", "model", "blocks")
"""From the quickest to the leanest: all on the GPU; one large model at a time; one block at a time."""
MARGIN, WORKSPACE = 1.25, 1e9
"""For the allocator's waste on activations, and for CUDA's libraries."""
PINNING_WASTE = 1.05
"""For the unused ends of the buffers in which `c2r.runtime.offloading` packs weights."""
VAE_BYTES_PER_PIXEL, TILE_PIXELS, VIDEO_BYTES_PER_PIXEL = 24_000, 256 * 256, 48
"""A causal VAE decodes a few frames at a time, so the first is for one frame's pixels. The last is for all frames'."""


def weight_bytes(*networks: nn.Module) -> int:
    """Return what these networks' parameters take."""
    return sum(parameter.nbytes for network in networks for parameter in network.parameters())


@dataclass(frozen=True)
class MemoryEstimate:
    """The bytes of each part of a generation.

    Args:
        expert: The weights of one expert.
        num_experts: How many there are.
        num_blocks: In each of them.
        text_encoder: Its weights.
        resident: The weights that are never offloaded: the VAE, the encoder, the adapters and any LoRAs.
        denoising: The activations of one block.
        num_pixels: In a frame.
        num_frames: In a window.
    """

    expert: float
    num_experts: int
    num_blocks: int
    text_encoder: float
    resident: float
    denoising: float
    num_pixels: int
    num_frames: int

    @property
    def main_memory(self) -> float:
        """What offloading keeps in main memory. With `blocks` it is pinned, and so cannot be swapped out."""
        return PINNING_WASTE * (self.num_experts * self.expert + self.text_encoder)

    def peak(self, offload: str, tile_vae: bool) -> float:
        """Return the most that is in use at once."""
        weights, text_encoder = {  # what stays while an expert runs, and what comes before it
            "none": (self.num_experts * self.expert + self.text_encoder, 0.0),
            "model": (self.expert, self.text_encoder),
            "blocks": (5 * self.expert / self.num_blocks, self.text_encoder / 4),  # UMT5's embedding is a fifth
        }[offload]
        decoding = VAE_BYTES_PER_PIXEL * (min(TILE_PIXELS, self.num_pixels) if tile_vae else self.num_pixels)
        video = VIDEO_BYTES_PER_PIXEL * self.num_pixels * self.num_frames
        working = max(weights + MARGIN * max(self.denoising, decoding), text_encoder)
        return working + self.resident + MARGIN * video + WORKSPACE

    def choose_offload(self, free: float, offload: str = "auto") -> tuple[str, bool]:
        """Return the offload, and whether to tile the VAE, which changes the picture a little and so comes last."""
        if offload not in ("auto", *OFFLOADS):
            raise UserError(f"There is no offload '{offload}'; choose from auto, {', '.join(OFFLOADS)}.")
        choices = [(mode, tiled) for tiled in (False, True) for mode in OFFLOADS if offload in ("auto", mode)]
        return next((choice for choice in choices if self.peak(*choice) <= free), choices[-1])
