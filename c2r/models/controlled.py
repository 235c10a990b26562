"""The trained model: a frozen encoder, a frozen prior and the adapters between them. Its export and import."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from c2r.errors import UserError
from c2r.models.adapters import Adapters, AdapterWidths, Influence
from c2r.models.encoder import DinoEncoder
from c2r.models.exports import licences, load_weights, read_export, write_export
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
        influence: Influence | None = None,
        on_step: Callable[[float], None] = lambda _: None,
    ) -> Tensor:
        """Like `VideoPrior.sample`, following control of shape (batch, frames, rows, columns, dim)."""
        _, num_frames, rows, columns, _ = control.shape
        size = (columns * self.encoder.spec.cell, rows * self.encoder.spec.cell)
        influence = replace(influence or Influence(), progress=0.0)

        def advance(share: float) -> None:
            influence.progress = share
            on_step(share)

        with self.adapters.steering(self.prior.experts, control, influence):
            return self.prior.sample(text, size, num_frames, sampling, generator, start, advance)

    def save(self, folder: Path, wan: WanFolder, bundle_prior: bool, inherited: dict[str, str]) -> None:
        """Export the adapters. With `bundle_prior` the prior is saved beside them; otherwise it is named."""
        manifest = ModelManifest(self.adapters, self.encoder, self.clip, self.sampling, wan, self.prior.text_length)
        settings = manifest.settings(bundle_prior) | {"licences": inherited | licences(wan.name)}
        with write_export(folder, "model", self.adapters.state_dict(), **settings) as partial:
            if bundle_prior:
                wan.copy(partial / BUNDLED_PRIOR)


@dataclass
class ModelManifest:
    """What a model's `c2r.json` describes."""

    adapters: Adapters
    encoder: DinoEncoder
    clip: ClipShape
    sampling: Sampling
    wan: WanFolder
    text_length: int

    def settings(self, bundle_prior: bool) -> dict[str, Any]:
        """Return all but the licences."""
        is_whole = len(self.adapters) == len(self.wan.parts)
        prior = {"fingerprint": self.wan.fingerprint, "text_length": self.text_length}
        return {
            "expert": None if is_whole else EXPERT_NAMES[int(next(iter(self.adapters)))],
            "widths": asdict(self.adapters.widths),
            "num_reinjections": self.adapters.num_reinjections,
            "clip": asdict(self.clip),
            "sampling": asdict(self.sampling),
            "encoder": self.encoder.describe(),
            "prior": {"name": None if bundle_prior else locator(self.wan.name), **prior},
        }


class ModelExport:
    """What `ControlledWan.save` wrote, checked against its prior but with nothing large loaded."""

    def __init__(self, folder: Path, prior_name: str | None) -> None:
        """`prior_name` says where its prior is now, if that has moved."""
        self.folder, manifest = folder, read_export(folder, "model")
        if expert := manifest["expert"]:
            raise UserError(f"{folder} has only the {expert} expert's adapters; join the other's with `c2r combine`.")
        self.wan = WanFolder(prior_name or manifest["prior"]["name"] or str(folder / BUNDLED_PRIOR))
        if self.wan.fingerprint != manifest["prior"]["fingerprint"]:
            raise UserError(f"{folder} was trained on another prior than {self.wan.name}; give its own as `prior`.")
        self.manifest, self.text_length = manifest, manifest["prior"]["text_length"]
        self.clip = ClipShape(**manifest["clip"] | {"size": tuple(manifest["clip"]["size"])})
        self.sampling = Sampling(**manifest["sampling"])

    def networks(self) -> tuple[DinoEncoder, Adapters]:
        """Load the encoder and the adapters, frozen."""
        encoder, widths = (
            DinoEncoder.from_description(self.manifest["encoder"]),
            AdapterWidths(**self.manifest["widths"]),
        )
        adapters = Adapters(
            range(len(self.wan.parts)), encoder.dim, self.wan.width, widths, self.manifest["num_reinjections"]
        )
        load_weights(adapters, self.folder)
        return encoder, adapters.requires_grad_(False).eval()
