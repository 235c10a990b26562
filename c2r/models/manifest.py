"""What an exported model's `c2r.json` holds, and how it is read back."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from c2r.errors import UserError
from c2r.models.adapters import Adapters, AdapterWidths
from c2r.models.encoder import DinoEncoder
from c2r.models.exports import load_weights, read_export, read_weights, verify_weights
from c2r.models.layers import ContextShape
from c2r.models.pretrained import locator
from c2r.models.prior import Sampling
from c2r.models.wan import EXPERT_NAMES, WanFolder

BUNDLED_PRIOR = "prior"


@dataclass(frozen=True)
class ClipShape:
    """The clips that a model was trained on."""

    size: tuple[int, int]
    num_frames: int
    fps: float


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
            "context": self.adapters.context_shape,
            "clip": asdict(self.clip),
            "sampling": asdict(self.sampling),
            "encoder": self.encoder.describe(),
            "prior": {"name": None if bundle_prior else locator(self.wan.name), **prior},
        }


class ModelExport:
    """What `ControlledWan.save` wrote, checked against its prior but with nothing large loaded."""

    def __init__(self, folder: Path, prior_name: str | None, allow_other_prior: bool = False) -> None:
        """`prior_name` says where its prior is now. `allow_other_prior` accepts other weights of the same shapes."""
        self.folder, manifest = folder, read_export(folder, "model")
        if expert := manifest["expert"]:
            raise UserError(f"{folder} has only the {expert} expert's adapters; join the other's with `c2r combine`.")
        name = prior_name or manifest["prior"]["name"] or str(folder / BUNDLED_PRIOR)
        self.wan = WanFolder(name, use_checksums=not allow_other_prior)
        if self.wan.fingerprint != manifest["prior"]["fingerprint"]:
            for part in self.wan.parts:  # damage is no fine-tune
                verify_weights(self.wan.path / part, use_checksums=False)
            self._require_same_shapes(manifest["num_reinjections"])
            if not allow_other_prior:
                raise UserError(
                    f"{folder} was trained on another prior than {self.wan.name}; give its own as --prior or, for a "
                    "fine-tune or a re-saved copy of that, add --allow-other-prior (`allow_other_prior` in Python)."
                )
        self.manifest, self.text_length = manifest, manifest["prior"]["text_length"]
        self.clip = ClipShape(**manifest["clip"] | {"size": tuple(manifest["clip"]["size"])})
        self.sampling = Sampling(**manifest["sampling"])

    def _require_same_shapes(self, num_reinjections: int) -> None:
        widths = [len(t) for name, t in read_weights(self.folder).items() if name.endswith("fusion.out.bias")]
        if widths != [self.wan.width] * len(self.wan.parts) or self.wan.config["num_layers"] < num_reinjections:
            raise UserError(
                f"{self.folder} was trained on another prior than {self.wan.name}, with {len(widths)} expert(s) of "
                f"width {widths[0]}, and does not fit its shapes; give its own as --prior."
            )

    def networks(self) -> tuple[DinoEncoder, Adapters]:
        """Load the encoder and the adapters, frozen."""
        manifest, experts = self.manifest, range(len(self.wan.parts))
        encoder, widths = DinoEncoder.from_description(manifest["encoder"]), AdapterWidths(**manifest["widths"])
        context = ContextShape.described(manifest["context"])
        adapters = Adapters(experts, encoder.dim, self.wan.width, widths, manifest["num_reinjections"], context)
        load_weights(adapters, self.folder)
        return encoder, adapters.requires_grad_(False).eval()
