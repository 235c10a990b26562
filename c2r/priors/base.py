"""What c2r asks of a *prior*: the frozen text-to-video model that the adapters control.

A prior is a rectified-flow model of latent video, with one denoiser or two. Each denoiser is an *expert* for a range of
noise levels, from σ = 0 (clean) to σ = 1 (noise); expert 0 takes the highest.

To add one, subclass `PriorSource` and `Prior`, and register the source in the entry-point group `c2r.priors`, under
the `_class_name` in its `model_index.json`.
"""

import json
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from c2r.errors import UserError
from c2r.plugins import load_plugin, plugin_names
from c2r.priors.sampling import Lora, Sampling
from c2r.priors.stills import Stills
from c2r.runtime.hub import download
from c2r.runtime.placement import Placement
from c2r.runtime.pretrained import loading
from c2r.runtime.speedups import Speedups

INDEX = "model_index.json"
ENCODER_FOLDERS = ("text_encoder", "vae")


@dataclass(frozen=True)
class PriorShape:
    """A prior's sizes, and its token grid.

    Args:
        num_experts: 1 or 2.
        num_blocks: In each expert.
        width: The channels of a token.
        ffn_width: The hidden width of a block's MLP.
        text_width: The channels of an encoded prompt.
        latent_channels: The channels of the VAE's latents.
        frames_per_latent: A power of two. The first frame has a latent frame of its own, as in any causal VAE.
        pixels_per_latent: On each side.
        patch_size: Latents on each side of a token.
        size_multiple: What a video's width and height must be multiples of.
        known_frames: Which of a window's frames the model can be given as it is: `first`, `last`, both or neither.
        num_projections: How many layers `attention_projections` lists. With 0, it cannot be taught to take stills.
    """

    num_experts: int
    num_blocks: int
    width: int
    ffn_width: int
    text_width: int
    latent_channels: int
    frames_per_latent: int
    pixels_per_latent: int
    patch_size: int
    size_multiple: int
    known_frames: tuple[str, ...] = ()
    num_projections: int = 0

    def latent_grid(self, size: tuple[int, int], num_frames: int) -> tuple[int, int, int]:
        """Return the time, rows and columns of a clip's latents. `size` is its width and height."""
        columns, rows = (side // self.pixels_per_latent for side in size)
        return (num_frames - 1) // self.frames_per_latent + 1, rows, columns

    def whole_frames(self, num_frames: int) -> int:
        """Round a number of frames up to one that fills its last latent frame."""
        return num_frames + (1 - num_frames) % self.frames_per_latent

    def num_tokens(self, size: tuple[int, int], num_frames: int) -> int:
        """Count a clip's tokens."""
        return math.prod(self.latent_grid(size, num_frames)) // self.patch_size**2

    def check_clip(self, size: tuple[int, int], num_frames: int) -> None:
        """Refuse a training shape that does not fill the token grid exactly."""
        if size[0] % self.size_multiple or size[1] % self.size_multiple:
            raise UserError(f"`size` is {list(size)}; make both sides multiples of {self.size_multiple}.")
        if (num_frames - 1) % self.frames_per_latent:
            raise UserError(f"`num_frames` is {num_frames}; make it {self.frames_per_latent}k + 1.")


def pool_to_grid(mask: Tensor, grid: Sequence[int]) -> Tensor:
    """Average (batch, frames, 1, height, width) to (batch, 1, *grid), grouping frames as a causal VAE does."""
    first, rest = mask.transpose(1, 2).tensor_split([1], dim=2)
    groups = [(first, 1), (rest, grid[0] - 1)]
    return torch.cat([F.adaptive_avg_pool3d(part, (count, grid[1], grid[2])) for part, count in groups if count], dim=2)


class Prior(Protocol):
    """A loaded prior. Videos are uint8 (batch, frames, 3, height, width), and latents (batch, channels, *grid)."""

    shape: PriorShape
    experts: dict[int, nn.Module]
    """Those that are loaded, by number. Each keeps its blocks in a `ModuleList`."""
    vae: nn.Module
    text_encoder: nn.Module
    """It takes token ids."""
    text_length: int
    """Tokens in an encoded prompt."""
    shift: float
    """The shift of the noise levels in sampling, unless `Sampling` gives another."""

    @property
    def device(self) -> torch.device:
        return next(self.vae.parameters()).device

    def sigma_range(self, expert: int) -> tuple[float, float]:
        """Return the lowest and the highest noise level of an expert."""
        return 0.0, 1.0

    def control_layer(self, expert: int) -> nn.Module:
        """Return the layer to whose output, of shape (batch, width, time, rows, columns), control is added."""

    def encode_video(self, video: Tensor) -> Tensor:
        """Return normalised latents."""

    def decode_video(self, latents: Tensor) -> Tensor:
        """Undo `encode_video`."""

    def encode_text(self, prompts: Sequence[str]) -> Tensor:
        """Return (batch, text_length, text_width)."""

    def velocity(self, expert: int, x_t: Tensor, sigma: Tensor, text: Tensor) -> Tensor:
        """Predict noise minus clean latents, at noise levels of shape (batch,)."""

    def sample(
        self,
        text: Tensor,
        size: tuple[int, int],
        num_frames: int,
        sampling: Sampling,
        generator: torch.Generator | list[torch.Generator],
        start: Tensor | None = None,
        on_step: Callable[[float], None] = lambda _: None,
        kept: Tensor | None = None,
        on_preview: Callable[[Tensor], None] | None = None,
    ) -> Tensor:
        """Generate a video, as the decoder's floats in [0, 1].

        Args:
            text: From `encode_text`.
            size: The width and the height.
            num_frames: As many as fill the last latent frame.
            sampling: Steps and guidance.
            generator: One, or one for each video.
            start: Frames that it begins with.
            on_step: Told the share of steps done.
            kept: A whole video that it must fit where a matte, the fourth channel, is 255.
            on_preview: Given a rough video, of any length and size, after some steps.
        """

    def with_known_frames(self, stills: Stills, num_frames: int) -> AbstractContextManager[Tensor | None]:
        """Within this block, condition on the keyframes that `shape.known_frames` allows.

        The context's value, if any, tells for each video whether its first latent frame is given, and so has no loss.
        """
        return nullcontext()

    def with_extra_frames(self, stills: Stills) -> AbstractContextManager[None]:
        """Within this block, the experts see each still as one more latent frame, after those of the video."""
        raise UserError(f"{type(self).__name__} cannot be taught to take stills; unset `model.stills`.")

    def attention_projections(self, expert: int) -> list[nn.Module]:
        """List the linear layers, from `width` to `width`, that get the LoRA of a model that takes stills."""
        return []

    def add_loras(self, loras: Sequence[Lora]) -> None:
        """Stack LoRAs on their experts."""
        raise UserError(f"{type(self).__name__} takes no LoRAs; leave them out.")

    def enable_context_parallel(self) -> None:
        """Split the tokens among the ranks of torch's process group."""
        raise UserError(f"{type(self).__name__} cannot share a video among GPUs; run it without torchrun.")

    def obstacles(self, speedups: Speedups) -> dict[str, str]:
        """Say why it cannot take a field of `Speedups`. Compiling and FP8 are done to any prior's blocks."""
        return dict.fromkeys(("attention", "step_cache", "tiny_decoder"), f"{type(self).__name__} does not offer it")

    def speed_up(self, speedups: Speedups, device: torch.device) -> None:
        """Apply its own part of them, after its blocks are compiled and before it is offloaded."""
        return

    def offload(self, device: torch.device, mode: str, tile_vae: bool, fp8: bool) -> None:
        """Take up less of `device`, having been loaded on the CPU. `mode` is one of `c2r.runtime.memory.OFFLOADS`."""
        raise UserError(f"{type(self).__name__} cannot be offloaded; give --offload none, and no --fp8.")


class PriorSource(Protocol):
    """A prior on disk or on the hub, with no weight loaded."""

    name: str
    """The folder or the hub id, as it was given."""
    shape: PriorShape
    boundary: float | None = None
    """With two experts, the noise level from which the first one takes the steps."""

    def __init__(self, name: str, folder: Path, use_checksums: bool) -> None:
        """`folder` has the configs. Without `use_checksums`, a prior that c2r exported may have been edited since."""

    @property
    def fingerprint(self) -> str:
        """Identify the experts' weights, quickly."""

    def load(self, placement: Placement, text_length: int, experts: Sequence[int] | None = None) -> Prior:
        """Load it frozen, with these experts or with all."""

    def empty(self, dtype: torch.dtype) -> Prior:
        """Build it on the meta device, with expert 0 alone, for estimates of cost and memory."""

    @classmethod
    def published(cls, name: str, dtype: torch.dtype) -> Prior | None:
        """Like `empty`, for a hub id whose shapes are known without a download."""
        return None

    def download(self, experts: Sequence[int] | None = None) -> None:
        """Fetch what `load` would, without loading it."""
        return

    def verify(self) -> None:
        """Refuse experts whose files are damaged."""
        return

    def copy(self, folder: Path) -> None:
        """Copy its files, to bundle them in an export."""
        raise UserError(f"{self.name} cannot be bundled; set `model.bundle_prior` to false.")

    def distilled(self) -> tuple[Sampling, list[Lora]]:
        """Return the sampling of a published few-step distillation, and the LoRAs that it needs."""
        raise UserError(f"c2r knows no few-step LoRA for {self.name}; choose another preset than lightning.")


def open_prior(name: str, use_checksums: bool = True, group: str = "priors") -> PriorSource:
    """Open a folder or a hub id, of which only the configs are downloaded. `group` is that of its entry point."""
    with loading(name):
        folder = Path(name) if Path(name).is_dir() else download(name, ["*.json", "tokenizer/*"])
        kind = json.loads((folder / INDEX).read_bytes()).get("_class_name")
    if kind not in (kinds := plugin_names(group)):
        raise UserError(f"{name} is a {kind}; give a {' or '.join(kinds)}.")
    return load_plugin(group, kind)(name, folder, use_checksums)
