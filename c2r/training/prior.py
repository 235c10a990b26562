"""The recipe that trains a small text-to-video Wan, to stand in for the real one on a CPU."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from diffusers import UniPCMultistepScheduler, WanPipeline, WanTransformer3DModel
from torch import Tensor, nn
from transformers import AutoModelForTextEncoding, AutoTokenizer

from c2r.data.seeds import generator_for
from c2r.data.stream import Batch
from c2r.errors import UserError
from c2r.models.codec import BlockCodec
from c2r.models.exports import licences, write_export
from c2r.models.placement import Placement
from c2r.models.pretrained import fingerprint, loading, without_bars
from c2r.models.prior import Sampling, VideoPrior, to_vae_input
from c2r.training.base import Trainable
from c2r.training.flow import RectifiedFlow
from c2r.training.hint import Hint, HintSettings
from c2r.training.optimizer import Optimization

PATCH_SIZE = (1, 2, 2)


@dataclass
class CodecSettings:
    """The linear codec that stands in for Wan's VAE. `BlockCodec.fit` explains the last three.

    Args:
        channels: Latent channels.
        num_clips: How many training clips it is fitted to.
        whitening: From 0 to 1.
        deviation: The root mean square of the latents.
        noise: The error in the latents that the decoder expects.
    """

    channels: int = 16
    num_clips: int = 128
    whitening: float = 0.5
    deviation: float = 1.0
    noise: float = 0.1


def expert_config(
    num_layers: int, num_heads: int, head_dim: int, ffn_dim: int, channels: int, text_dim: int
) -> dict[str, Any]:
    """Spell the recipe's sizes as `WanTransformer3DModel` takes them."""
    blocks = {"num_layers": num_layers, "num_attention_heads": num_heads, "attention_head_dim": head_dim}
    ends = {"in_channels": channels, "out_channels": channels, "text_dim": text_dim, "patch_size": PATCH_SIZE}
    return blocks | ends | {"ffn_dim": ffn_dim, "freq_dim": 64}


class PriorRecipe(Trainable):
    """Fits a codec, trains two experts by rectified flow, and exports an ordinary diffusers folder."""

    prior: VideoPrior

    def __init__(
        self,
        text_encoder: str,
        text_length: int,
        num_layers: int,
        num_heads: int,
        head_dim: int,
        ffn_dim: int,
        codec: CodecSettings | None = None,
        hint: HintSettings | None = None,
        boundary_ratio: float = 0.875,
        shift: float = 3.0,
        sampling: Sampling | None = None,
        optimization: Optimization | None = None,
        export_dir: Path | None = None,
    ) -> None:
        """Build the experts.

        Args:
            text_encoder: A pretrained T5 or UMT5, which stays frozen: a hub id or a folder.
            text_length: Tokens in a prompt.
            num_layers: Blocks in each expert.
            num_heads: Attention heads.
            head_dim: Width of a head.
            ffn_dim: Hidden width of a block's MLP.
            codec: The stand-in for the VAE.
            hint: What makes so small a prior steerable; see `c2r.training.hint`.
            boundary_ratio: The noise level from which the high-noise expert takes over.
            shift: The shift of the noise schedule, in training and in the exported scheduler.
            sampling: How `predict` samples.
            optimization: The optimiser and its schedule.
            export_dir: Where `fit` writes the prior.
        """
        super().__init__(optimization, export_dir)
        self.codec_settings, self.sampling = codec or CodecSettings(), sampling or Sampling()
        with loading(text_encoder):
            tokenizer = AutoTokenizer.from_pretrained(text_encoder, trust_remote_code=False)
            encoder = AutoModelForTextEncoding.from_pretrained(
                text_encoder, use_safetensors=True, trust_remote_code=False
            )
        channels = self.codec_settings.channels
        self.codec = BlockCodec(channels, latents_mean=[0.0] * channels, latents_std=[1.0] * channels)
        config = expert_config(num_layers, num_heads, head_dim, ffn_dim, channels, encoder.config.d_model)
        self.experts = nn.ModuleList(WanTransformer3DModel(**config) for _ in range(2))
        self.hint = Hint(channels, num_heads * head_dim, PATCH_SIZE, hint or HintSettings())
        scheduler = UniPCMultistepScheduler(prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=shift)
        pipeline = WanPipeline(
            tokenizer,
            encoder.requires_grad_(False),
            self.codec,
            scheduler,
            *self.experts,
            boundary_ratio=boundary_ratio,
        )
        self.licences = licences(text_encoder)
        self.hold_frozen(prior=VideoPrior(pipeline, text_length, PATCH_SIZE[1]))
        self.flow = RectifiedFlow(self.prior, shift)

    def setup(self, stage: str) -> None:
        if self.data.is_cache:
            raise UserError(f"{self.data.path} is a cache, but a prior trains on video; give shards of clips.")
        self.prior.check_clip(self.data.size, self.data.num_frames)
        super().setup(stage)
        if stage == "fit":  # on a resume, the checkpoint's codec then replaces this one
            settings = self.codec_settings
            videos = self.data.video(self.data.examples("train").first(settings.num_clips, "yuv"))
            self.codec.fit(to_vae_input(videos), settings.whitening, settings.deviation, settings.noise)

    def place(self, placement: Placement) -> None:
        self.prior.pipeline.text_encoder.to(placement.device)  # the rest is in the module's tree

    def identity(self) -> Any:
        return fingerprint([self.prior.pipeline.text_encoder.get_input_embeddings().weight[:256]])

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        latents, text = self.prior.encode_video(batch["video"]), self.prior.encode_text(batch["caption"])
        seeds = batch["seed"].tolist()
        with self.hint.given(self.experts, latents, seeds):
            return self.flow.losses(latents, text, seeds, self.global_step if self.training else None)

    def predict_step(self, batch: Batch) -> Tensor:
        """Return a video sampled from each caption."""
        generators = [generator_for(seed, "sample") for seed in batch["seed"].tolist()]
        text = self.prior.encode_text(batch["caption"])
        return self.prior.sample(text, self.data.size, self.data.num_frames, self.sampling, generators)

    def preview(self, batch: Batch) -> dict[str, Tensor]:
        return {"real": batch["video"], "generated": self.predict_step(batch)}

    def export(self, folder: Path) -> None:
        self.prior.pipeline.scheduler = self.prior.scheduler  # sampling may have shifted it
        with write_export(folder, "prior", {}, licences=self.licences) as partial, without_bars():
            self.prior.pipeline.save_pretrained(partial)
