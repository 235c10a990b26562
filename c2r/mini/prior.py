"""The recipe that trains a small text-to-video Wan, to stand in for the real one on a CPU."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from diffusers import UniPCMultistepScheduler, WanPipeline, WanTransformer3DModel
from jsonargparse.typing import ClosedUnitInterval, PositiveInt
from lightning import Callback
from torch import Tensor, nn
from transformers import AutoModelForTextEncoding, AutoTokenizer

from c2r.data.batches import Clips
from c2r.data.seeds import generator_for
from c2r.errors import UserError
from c2r.exports.format import licences, write_export
from c2r.exports.tensor_names import stable_parameters
from c2r.metrics.perceptual import VGG_WEIGHTS, Perceptual
from c2r.mini.codec import BlockCodec
from c2r.mini.hint import Hint, HintSettings, PseudoCoarseClips
from c2r.models.layers import ContextShape
from c2r.priors.sampling import Sampling
from c2r.priors.wan.prior import WanPrior, to_vae_input, wan_shape
from c2r.runtime.placement import Placement
from c2r.runtime.pretrained import fingerprint, load_pretrained, loading, require_vocabulary, without_bars
from c2r.runtime.tensors import to_uint8, to_unit
from c2r.training.base import Trainable
from c2r.training.callbacks.tying import TiedExperts
from c2r.training.flow import RectifiedFlow
from c2r.training.optimizer import Optimization

PATCH_SIZE = (1, 2, 2)
HINT_GAIN = 2.0
"""Gives a hint of pixels a deviation of about 1."""


@dataclass
class CodecSettings:
    """The codec that stands in for Wan's VAE. `BlockCodec.fit` explains `whitening`, `deviation` and `noise`.

    Args:
        channels: Latent channels.
        num_clips: How many training clips it is fitted to.
        whitening: From 0 to 1.
        deviation: The root mean square of the latents.
        noise: The error in the latents that the decoder expects.
        refiner: If set, the decoder has these convolutions, which learn from the experts' own estimates.
        num_refined_clips: How many of a device's batch they learn from.
        lpips: Weight of LPIPS in their loss, on one frame a step in the last third of the run. It sharpens edges.
        vgg: A hub id or folder with VGG-16's weights, for that term.
    """

    channels: int = 16
    num_clips: int = 128
    whitening: float = 0.5
    deviation: float = 1.0
    noise: float = 0.1
    refiner: ContextShape | None = None
    num_refined_clips: int = 4
    lpips: float = 0.0
    vgg: str = VGG_WEIGHTS

    def build(self) -> BlockCodec:
        """Return the codec, not yet fitted."""
        refiner = asdict(self.refiner) if self.refiner else None
        return BlockCodec(self.channels, [0.0] * self.channels, [1.0] * self.channels, refiner=refiner)


def expert_config(
    num_layers: int, num_heads: int, head_dim: int, ffn_dim: int, channels: int, text_dim: int
) -> dict[str, Any]:
    """Return the arguments of `WanTransformer3DModel` for the recipe's sizes."""
    blocks = {"num_layers": num_layers, "num_attention_heads": num_heads, "attention_head_dim": head_dim}
    ends = {"in_channels": channels, "out_channels": channels, "text_dim": text_dim, "patch_size": PATCH_SIZE}
    return blocks | ends | {"ffn_dim": ffn_dim, "freq_dim": 64}


class PriorRecipe(Trainable[Clips]):
    """Fits a codec, trains two experts by rectified flow, and exports an ordinary diffusers folder."""

    run_name = "prior"
    prior: WanPrior
    pseudo_coarse: PseudoCoarseClips | None
    perceptual: Perceptual | None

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
        text_layers: PositiveInt | None = None,
        tied_share: ClosedUnitInterval = 0.0,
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
            hint: What makes so small a prior steerable; see `c2r.mini.hint`.
            boundary_ratio: The noise level from which the high-noise expert takes over.
            shift: The shift of the noise schedule, in training and in the exported scheduler.
            sampling: How `predict` samples.
            optimization: The optimiser and its schedule.
            export_dir: Where `fit` writes the prior.
            text_layers: Keep only so many of the text encoder's first layers, which is enough for a few words.
            tied_share: For this first share of the run, the experts are one network.
        """
        super().__init__(optimization, export_dir)
        self.codec_settings, self.sampling = codec or CodecSettings(), sampling or Sampling()
        depth: dict[str, Any] = {"num_layers": text_layers} if text_layers else {}
        encoder = load_pretrained(AutoModelForTextEncoding, text_encoder, **depth)
        with loading(text_encoder):
            tokenizer = AutoTokenizer.from_pretrained(text_encoder, trust_remote_code=False)
        require_vocabulary(tokenizer, text_encoder)
        channels, self.codec, self.tied_share = self.codec_settings.channels, self.codec_settings.build(), tied_share
        config = expert_config(num_layers, num_heads, head_dim, ffn_dim, channels, encoder.config.d_model)
        self.experts = nn.ModuleList(WanTransformer3DModel(**config) for _ in range(2))
        self.hold_frozen(perceptual=Perceptual(self.codec_settings.vgg) if self.codec_settings.lpips else None)
        hint = hint or HintSettings()
        self.hold_frozen(pseudo_coarse=PseudoCoarseClips(hint.bridge, hint.look) if hint.bridge else None)
        hint_channels = self.codec.analysis.in_features if hint.bridge else channels
        self.hint = Hint(hint_channels, num_heads * head_dim, PATCH_SIZE, hint)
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
        self.hold_frozen(prior=WanPrior(pipeline, wan_shape(self.experts[0].config, 2, self.codec.config), text_length))
        self.flow = RectifiedFlow(self.prior, shift)

    def setup(self, stage: str) -> None:
        if self.data.is_cache:
            raise UserError(f"{self.data.path} is a cache, but a prior trains on video; give shards of clips.")
        self.prior.shape.check_clip(self.data.size, self.data.num_frames)
        super().setup(stage)
        if stage == "fit":  # on a resume, the checkpoint's codec then replaces this one
            settings = self.codec_settings
            videos = self.data.video(self.data.examples("train").first(settings.num_clips).yuv)
            self.codec.fit(to_vae_input(videos), settings.whitening, settings.deviation, settings.noise)

    def place(self, placement: Placement) -> None:
        self.prior.text_encoder.to(placement.device)
        if self.pseudo_coarse:
            self.pseudo_coarse.coarsener.to(placement.device)
        if self.perceptual:
            self.perceptual.to(placement.device)

    def configure_callbacks(self) -> list[Callback]:
        return [TiedExperts(list(self.experts), self.tied_share), *super().configure_callbacks()]

    def identity(self) -> Any:
        bridge = stable_parameters(self.pseudo_coarse.coarsener) if self.pseudo_coarse else ()
        return fingerprint([self.prior.text_encoder.get_input_embeddings().weight[:256], *bridge])

    def losses(self, batch: Clips) -> dict[str, Tensor]:
        latents, text = self.prior.encode_video(batch.video), self.prior.encode_text(batch.caption)
        seeds, hints = batch.seed.tolist(), latents
        if self.pseudo_coarse:
            hints = HINT_GAIN * self.codec.blocks(to_vae_input(self.pseudo_coarse(batch.video))).movedim(-1, 1)
        with self.hint.applied(self.prior, hints, seeds):
            losses, estimate = self.flow.score(latents, text, seeds, self.global_step if self.training else None)
        if self.codec.refining is None:
            return losses
        subset = slice(self.codec_settings.num_refined_clips)
        refiner = self._refiner_loss(batch.video[subset], latents[subset], estimate[subset], seeds[subset])
        return losses | {"loss": losses["loss"] + refiner, "refiner": refiner}

    def _refiner_loss(self, video: Tensor, latents: Tensor, estimate: Tensor, seeds: list[int]) -> Tensor:
        """Decode points between the true latents and the estimate, so that the decoder serves for both."""
        shares = torch.stack([torch.rand(1, 1, 1, 1, generator=generator_for(seed, "refiner")) for seed in seeds])
        decoded = self.codec.synthesize(torch.lerp(latents, estimate, shares.to(latents)))
        decoded, real = decoded.transpose(1, 2) / 2 + 0.5, to_unit(video)
        loss = F.l1_loss(decoded, real)
        if self.perceptual and self.training and self.global_step >= 2 / 3 * self.trainer.max_steps:
            frame = seeds[0] % real.shape[1]
            loss = loss + self.codec_settings.lpips * self.perceptual(decoded[:1, frame], real[:1, frame]).mean()
        return loss

    def predict_step(self, batch: Clips) -> Tensor:
        """Return a video sampled from each caption."""
        generators = [generator_for(seed, "sample") for seed in batch.seed.tolist()]
        text = self.prior.encode_text(batch.caption)
        return to_uint8(self.prior.sample(text, self.data.size, self.data.num_frames, self.sampling, generators))

    def preview(self, batch: Clips) -> dict[str, Tensor]:
        return {"real": batch.video, "generated": self.predict_step(batch)}

    def export(self, folder: Path) -> None:
        self.prior.pipeline.scheduler = self.prior.scheduler  # sampling may have shifted it
        with write_export(folder, "prior", {}, licences=self.licences) as partial, without_bars():
            self.prior.pipeline.save_pretrained(partial)
