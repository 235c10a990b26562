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
from c2r.models.placement import Placement
from c2r.models.pretrained import locator
from c2r.models.prior import Sampling, VideoPrior
from c2r.models.wan import EXPERT_NAMES, WanFolder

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

    def save(self, folder: Path, wan: WanFolder, bundle_prior: bool, inherited: dict[str, str]) -> None:
        """Export the adapters. With `bundle_prior` the prior is saved beside them; otherwise it is named."""
        is_whole = len(self.adapters) == len(wan.parts)
        with write_export(
            folder,
            "model",
            self.adapters.state_dict(),
            expert=None if is_whole else EXPERT_NAMES[int(next(iter(self.adapters)))],
            widths=asdict(self.adapters.widths),
            clip=asdict(self.clip),
            sampling=asdict(self.sampling),
            encoder=self.encoder.describe(),
            prior={
                "name": None if bundle_prior else locator(wan.name),
                "fingerprint": wan.fingerprint,
                "text_length": self.prior.text_length,
            },
            licences=inherited | licences(wan.name),
        ) as partial:
            if bundle_prior:
                wan.copy(partial / BUNDLED_PRIOR)

    @classmethod
    def load(cls, folder: Path, prior_name: str | None, placement: Placement) -> Self:
        """Load an export. `prior_name` says where its prior is now, if that has moved."""
        manifest = read_export(folder, "model")
        if expert := manifest["expert"]:
            raise UserError(f"{folder} has only the {expert} expert's adapters; join the other's with `c2r combine`.")
        encoder = DinoEncoder.from_description(manifest["encoder"])
        wan = WanFolder(prior_name or manifest["prior"]["name"] or str(folder / BUNDLED_PRIOR))
        if wan.fingerprint != manifest["prior"]["fingerprint"]:
            raise UserError(f"{folder} was trained on another prior than {wan.name}; give its own as `prior`.")
        adapters = Adapters(range(len(wan.parts)), encoder.dim, wan.width, AdapterWidths(**manifest["widths"]))
        load_weights(adapters, folder)
        placement.put(encoder, adapters.requires_grad_(False).eval())
        prior = VideoPrior.load(wan, manifest["prior"]["text_length"], placement)
        clip = ClipShape(**manifest["clip"] | {"size": tuple(manifest["clip"]["size"])})
        return cls(encoder, prior, adapters, clip, Sampling(**manifest["sampling"]))
