"""A small video codec behind the interface of Wan's VAE. Its linear part is fitted in seconds, in closed form."""

import torch
import torch.nn.functional as F
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from diffusers.models.autoencoders.vae import DecoderOutput, DiagonalGaussianDistribution
from diffusers.models.modeling_outputs import AutoencoderKLOutput
from torch import Tensor, nn

from c2r.models.layers import ContextShape, ResidualConvolutions
from c2r.runtime.precision import full_precision


class BlockCodec(ModelMixin, ConfigMixin):
    """Principal components of pixel blocks, grouped in time as Wan groups them: one frame, then four at a time.

    The decoder also reads each block's eight neighbours, which hides the edges between blocks. It may have a
    refiner too: convolutions, trained beside the prior, that turn the prior's inexact latents into sharp images.
    """

    @register_to_config
    def __init__(
        self,
        z_dim: int,
        latents_mean: list[float],
        latents_std: list[float],
        scale_factor_spatial: int = 4,
        scale_factor_temporal: int = 4,
        refiner: dict[str, int] | None = None,
    ) -> None:
        super().__init__()
        block_dim = 3 * scale_factor_temporal * scale_factor_spatial**2
        self.analysis = nn.Linear(block_dim, z_dim)
        self.synthesis = nn.Linear(9 * z_dim, block_dim)
        self.requires_grad_(False)
        self.refining = ResidualConvolutions(9 * z_dim, block_dim, ContextShape(**refiner)) if refiner else None

    def encode(self, video: Tensor) -> AutoencoderKLOutput:
        """Map (batch, 3, 4k + 1, height, width) in [-1, 1] to a point mass at the latents."""
        mean = self.analysis(self.blocks(video)).movedim(-1, 1)
        moments = torch.cat([mean, torch.zeros_like(mean)], dim=1)
        return AutoencoderKLOutput(latent_dist=DiagonalGaussianDistribution(moments, deterministic=True))

    def decode(self, latents: Tensor, return_dict: bool = True) -> DecoderOutput | tuple[Tensor]:
        """Map (batch, z_dim, k + 1, rows, columns) back to pixels."""
        video = self.synthesize(latents).clamp(-1, 1)
        return DecoderOutput(sample=video) if return_dict else (video,)

    def synthesize(self, latents: Tensor) -> Tensor:
        """Decode without clipping, so that every pixel has a gradient."""
        t, s = self.config.scale_factor_temporal, self.config.scale_factor_spatial
        neighbourhoods = _neighbourhoods(latents.movedim(1, -1))
        with full_precision(latents.device):
            blocks = self.synthesis(neighbourhoods)
        if self.refining is not None:
            blocks = blocks + self.refining(neighbourhoods)
        video = blocks.unflatten(-1, (3, t, s, s)).permute(0, 4, 1, 5, 2, 6, 3, 7)
        return video.flatten(6, 7).flatten(4, 5).flatten(2, 3)[:, :, t - 1 :]

    def fit(self, videos: Tensor, whitening: float, deviation: float, noise: float) -> None:
        """Fit both directions to clips of shape (batch, 3, 4k + 1, height, width) in [-1, 1].

        Args:
            videos: The clips.
            whitening: Each component is divided by its deviation to this power. At 0, errors in latents
                weigh as errors in pixels do; at 1, fine detail weighs as much as brightness.
            deviation: The root mean square of the latents.
            noise: The decoder is the best one for latents that are off by this much.
        """
        blocks = self.blocks(videos)
        pixels = blocks.flatten(0, -2)
        mean = pixels.mean(0)
        variances, directions = torch.linalg.eigh(torch.cov(pixels.T).double())
        spread = variances.flip(0)[: self.config.z_dim].clamp(min=1e-8).sqrt()
        gain = spread**-whitening
        gain *= deviation / (gain * spread).square().mean().sqrt()
        self.analysis.weight.copy_(directions.flip(1).T[: self.config.z_dim] * gain[:, None])
        self.analysis.bias.copy_(-self.analysis.weight @ mean)

        inputs = _neighbourhoods(self.analysis(blocks)).flatten(0, -2)
        gram = (inputs.T @ inputs).double() / len(inputs) + noise**2 * torch.eye(inputs.shape[1])
        self.synthesis.weight.copy_(torch.linalg.solve(gram, (inputs.T @ (pixels - mean)).double() / len(inputs)).T)
        self.synthesis.bias.copy_(mean)

    def blocks(self, video: Tensor) -> Tensor:
        """Gather the pixels that each latent stands for."""
        t, s = self.config.scale_factor_temporal, self.config.scale_factor_spatial
        video = torch.cat([video[:, :, :1].expand(-1, -1, t - 1, -1, -1), video], dim=2)
        blocks = video.unflatten(4, (-1, s)).unflatten(3, (-1, s)).unflatten(2, (-1, t))
        return blocks.permute(0, 2, 4, 6, 1, 3, 5, 7).flatten(4)  # (batch, time, rows, columns, block)


def _neighbourhoods(latents: Tensor) -> Tensor:
    """Map (batch, time, rows, columns, channels) to the same with each 3×3 neighbourhood's channels."""
    padded = F.pad(latents, (0, 0, 1, 1, 1, 1), mode="replicate")
    return padded.unfold(2, 3, 1).unfold(3, 3, 1).flatten(4)
