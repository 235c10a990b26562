"""The trained model: a frozen encoder, a frozen prior and the adapters between them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from c2r.models.adapters import Adapters
from c2r.models.encoder import DinoEncoder
from c2r.models.exports import licences, write_export
from c2r.models.influence import Influence
from c2r.models.manifest import BUNDLED_PRIOR, ClipShape, ModelManifest
from c2r.models.prior import Sampling, VideoPrior
from c2r.models.wan import WanFolder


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
