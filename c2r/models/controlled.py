"""The trained model: a frozen encoder, a frozen prior and the adapters between them. Its export and import."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from c2r.errors import UserError
from c2r.models.adapters import Adapters, AdapterWidths
from c2r.models.encoder import DinoEncoder
from c2r.models.exports import licences, load_weights, read_export, write_export
from c2r.models.pretrained import locator
from c2r.models.prior import Sampling, VideoPrior

BUNDLED_PRIOR = "prior"


@dataclass(frozen=True)
class ClipShape:
    """The clips that a model was trained on."""

    size: tuple[int, int]
    num_frames: int
    fps: float


@dataclass
class ControlledWan:
    """Generates one window of video from control features."""

    encoder: DinoEncoder
    prior: VideoPrior
    adapters: Adapters
    clip: ClipShape
    sampling: Sampling

    def to(self, device: torch.device) -> Self:
        """Move every network."""
        for network in (self.encoder, self.prior, self.adapters):
            network.to(device)
        return self

    @torch.no_grad()
    def sample(
        self,
        control: Tensor,
        text: Tensor,
        sampling: Sampling,
        generator: torch.Generator | list[torch.Generator],
        start: Tensor | None = None,
    ) -> Tensor:
        """Like `VideoPrior.sample`, following control of shape (batch, frames, rows, columns, dim)."""
        _, num_frames, rows, columns, _ = control.shape
        size = (columns * self.encoder.spec.cell, rows * self.encoder.spec.cell)
        with self.adapters.steering(self.prior.experts, control):
            return self.prior.sample(text, size, num_frames, sampling, generator, start)

    def save(self, folder: Path, prior_name: str, bundle_prior: bool) -> None:
        """Export the adapters. With `bundle_prior` the prior is saved beside them; otherwise it is named."""
        encoder = self.encoder.describe()
        with write_export(
            folder,
            "model",
            self.adapters,
            widths=asdict(self.adapters.widths),
            clip=asdict(self.clip),
            sampling=asdict(self.sampling),
            encoder=encoder,
            prior={
                "name": None if bundle_prior else locator(prior_name),
                "fingerprint": self.prior.fingerprint(),
                "text_length": self.prior.text_length,
            },
            licences=licences(encoder["name"], prior_name),
        ) as partial:
            if bundle_prior:
                self.prior.pipeline.save_pretrained(partial / BUNDLED_PRIOR)

    @classmethod
    def load(cls, folder: Path, prior_name: str | None, dtype: torch.dtype) -> Self:
        """Load an export. `prior_name` says where its prior is now, if that has moved."""
        manifest = read_export(folder, "model")
        prior_name = prior_name or manifest["prior"]["name"] or str(folder / BUNDLED_PRIOR)
        encoder = DinoEncoder.from_description(manifest["encoder"])
        prior = VideoPrior.load(prior_name, manifest["prior"]["text_length"], dtype)
        if prior.fingerprint() != manifest["prior"]["fingerprint"]:
            raise UserError(f"{folder} was trained on another prior than {prior_name}; give its own as `prior`.")
        adapters = Adapters(len(prior.experts), encoder.dim, prior.width, AdapterWidths(**manifest["widths"]))
        load_weights(adapters, folder)
        clip = ClipShape(**manifest["clip"] | {"size": tuple(manifest["clip"]["size"])})
        return cls(encoder, prior, adapters.requires_grad_(False).eval(), clip, Sampling(**manifest["sampling"]))
