"""The frozen networks that turn a real clip into the adapters' inputs: bridge, encoder and prior."""

import dataclasses
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from c2r.exports.bridge import load_bridge
from c2r.exports.format import licences
from c2r.exports.tensor_names import stable_parameters
from c2r.models.bridge import Coarsener
from c2r.models.encoder import DinoEncoder, EncoderSpec
from c2r.priors.base import Prior, open_prior
from c2r.runtime.placement import Placement
from c2r.runtime.pretrained import fingerprint


class Conditioner:
    """Makes a clip's training tensors, the same way on the fly and for the cache. Call `place` first."""

    prior: Prior

    def __init__(self, control: Path | EncoderSpec, prior: str, text_length: int) -> None:
        """`control` is an exported bridge. Given only an encoder, each clip is its own control."""
        self.coarsener: Coarsener | None = None
        if isinstance(control, EncoderSpec):
            self.encoder = DinoEncoder(control).requires_grad_(False).eval()
        else:
            self.coarsener = load_bridge(control)
            self.encoder = DinoEncoder.from_description(self.coarsener.decoder.encoder)
        self.looks = self.coarsener.looks if self.coarsener else ["real"]
        self.licences = self.coarsener.decoder.licences if self.coarsener else licences(self.encoder.spec.name)
        self.source = open_prior(prior)
        self.identity: dict[str, Any] = {
            "bridge": fingerprint(stable_parameters(self.coarsener or self.encoder)),
            "prior": self.source.fingerprint,
            "text_length": text_length,
        }
        """What the tensors depend on, so that a cache made another way can be refused."""

    def differences(self, made_with: dict[str, Any]) -> list[str]:
        """Name the parts of `identity` in which a cache differs."""
        parts = [part for part, value in self.identity.items() if made_with[part] != value]
        return [part for part in parts if part != "bridge" or made_with[part] != self._unordered_fingerprint]

    @cached_property
    def _unordered_fingerprint(self) -> str:
        """Caches of c2r up to 0.5 hashed the bridge in transformers' own order, which differs for a few DINOs."""
        return fingerprint((self.coarsener or self.encoder).parameters())

    @property
    def bridge_networks(self) -> list[nn.Module]:
        """The bridge's backbone and its decoder, if there is a bridge."""
        return [self.coarsener.bridge.backbone, self.coarsener.decoder] if self.coarsener else []

    def place(self, placement: Placement, experts: list[int], from_cache: bool = False) -> None:
        """Load the prior with these experts, which waits until now because only its shard of them may fit a rank.

        Training from a cache needs neither the bridge nor, but for a preview's negative prompt, the text encoder.
        With `from_cache` both stay off the GPU.
        """
        if from_cache and placement.device.type != "cpu":
            placement = dataclasses.replace(placement, offload_text_encoder=True)
        self.prior = self.source.load(placement, self.identity["text_length"], experts)
        placement.put(self.encoder, *self.bridge_networks[1:])
        if self.coarsener and not from_cache:
            placement.put(self.coarsener.bridge.backbone)
            self.coarsener.to(placement.device)

    def __call__(self, video: Tensor, caption: str, look: str) -> dict[str, Tensor]:
        """Map one uint8 (frames, 3, height, width) clip to its `latents`, `text` and pseudo-`coarse` frames."""
        return {
            "latents": self.prior.encode_video(video[None])[0],
            "coarse": self.coarsener(video, look) if self.coarsener else video,
            "text": self.prior.encode_text([caption])[0],
        }

    def control(self, coarse: Tensor) -> Tensor:
        """Encode one clip's pseudo-coarse frames.

        The control goes through pixels, since the bridge's own features carry cues of the real image that
        an actual coarse video lacks.
        """
        return self.encoder.control_features(coarse)
