"""The recipe that trains a pixel decoder for an encoder that has no published one."""

from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from c2r.data.batches import Pairs
from c2r.data.seeds import generator_for
from c2r.exports.bridge import save_decoder
from c2r.exports.format import licences
from c2r.models.decoder import ConvDecoder
from c2r.models.encoder import DinoEncoder, EncoderSpec
from c2r.runtime.placement import Placement
from c2r.runtime.tensors import to_uint8, to_unit
from c2r.training.base import Trainable
from c2r.training.optimizer import Optimization


class DecoderRecipe(Trainable[Pairs]):
    """Learns to reconstruct the coarse half of each pair from its frozen DINO features, with an L1 loss."""

    run_name = "decoder"
    encoder: DinoEncoder

    def __init__(
        self,
        encoder: EncoderSpec,
        width: int,
        depth: int,
        feature_noise: float = 0.0,
        optimization: Optimization | None = None,
        export_dir: Path | None = None,
    ) -> None:
        """Build the decoder.

        Args:
            encoder: The features to decode. Bridges and adapters inherit this choice from the decoder.
            width: Channels on the feature grid.
            depth: Residual blocks at each of the two resolutions.
            feature_noise: The largest deviation of the noise added in training, since a bridge's features
                will be inexact.
            optimization: The optimiser and its schedule.
            export_dir: Where `fit` writes the decoder.
        """
        super().__init__(optimization, export_dir)
        self.hold_frozen(encoder=DinoEncoder(encoder).requires_grad_(False).eval())
        self.decoder = ConvDecoder(self.encoder.describe(), licences(encoder.name), self.encoder.dim, width, depth)
        self.feature_noise = feature_noise

    def place(self, placement: Placement) -> None:
        placement.put(self.encoder)

    def identity(self) -> Any:
        return self.decoder.encoder["fingerprint"]

    def losses(self, batch: Pairs) -> dict[str, Tensor]:
        features = self.encoder.control_features(batch.coarse)
        if self.training and self.feature_noise:
            generators = [generator_for(seed, "noise") for seed in batch.seed.tolist()]
            noise = [torch.rand((), generator=g) * torch.randn(features.shape[1:], generator=g) for g in generators]
            features = features + self.feature_noise * torch.stack(noise).to(features)
        return {"loss": F.l1_loss(self.decoder(features), to_unit(batch.coarse))}

    def predict_step(self, batch: Pairs) -> Tensor:
        """Return each coarse image as decoded from its features."""
        return to_uint8(self.decoder(self.encoder.control_features(batch.coarse)))

    def preview(self, batch: Pairs) -> dict[str, Tensor]:
        return {"coarse": batch.coarse, "decoded": self.predict_step(batch)}

    def export(self, folder: Path) -> None:
        save_decoder(self.decoder, folder)
