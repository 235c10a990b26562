"""Everything frozen that stands between a real clip and the adapters' loss."""

from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from c2r.models.bridge import Coarsener
from c2r.models.encoder import DinoEncoder
from c2r.models.pretrained import fingerprint
from c2r.models.prior import VideoPrior


class Conditioner:
    """Makes a clip's training tensors, the same way on the fly and for the cache."""

    def __init__(self, bridge: Path, prior: str, text_length: int) -> None:
        self.coarsener = Coarsener.load(bridge)
        self.encoder = DinoEncoder.from_description(self.coarsener.decoder.encoder)
        self.prior = VideoPrior.load(prior, text_length)

    def to(self, device: torch.device) -> Self:
        """Move every network."""
        for network in (self.coarsener, self.encoder, self.prior):
            network.to(device)
        return self

    def identity(self) -> dict[str, Any]:
        """Say what the tensors depend on, so that a cache made another way can be refused."""
        return {
            "bridge": fingerprint(self.coarsener.parameters()),
            "prior": self.prior.fingerprint(),
            "text_length": self.prior.text_length,
        }

    def __call__(self, video: Tensor, caption: str, look: str) -> dict[str, Tensor]:
        """Map one uint8 (frames, 3, height, width) clip to its `latents`, `control` and `text`.

        The control goes through pixels, since the bridge's own features carry cues of the real image that
        an actual coarse video lacks.
        """
        return {
            "latents": self.prior.encode_video(video[None])[0],
            "control": self.encoder.control_features(self.coarsener(video, look)),
            "text": self.prior.encode_text([caption])[0],
        }
