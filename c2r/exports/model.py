"""An exported model: adapters, and a `c2r.json` that names their encoder and their prior."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from c2r.errors import UserError
from c2r.exports.format import licences, load_weights, read_export, read_weights, verify_weights, write_export
from c2r.models.adapters import Adapters, AdapterWidths
from c2r.models.controlled import ClipShape, ControlledModel
from c2r.models.encoder import DinoEncoder
from c2r.models.layers import ContextShape
from c2r.models.stills import StillSettings
from c2r.priors.base import PriorSource, open_prior
from c2r.priors.sampling import EXPERT_NAMES, Lora, Sampling
from c2r.runtime.pretrained import locator

BUNDLED_PRIOR, BUNDLED_LORAS = "prior", "loras"


def model_manifest(
    adapters: Adapters, encoder: DinoEncoder, clip: ClipShape, sampling: Sampling, prior: PriorSource, text_length: int
) -> dict[str, Any]:
    """Describe a model, apart from its licences."""
    return {
        "expert": None if len(adapters) == prior.shape.num_experts else EXPERT_NAMES[int(next(iter(adapters)))],
        "widths": asdict(adapters.widths),
        "num_reinjections": adapters.num_reinjections,
        "context": adapters.context_shape,
        "stills": adapters.still_settings,
        "clip": asdict(clip),
        "sampling": asdict(sampling),
        "encoder": encoder.describe(),
        "prior": {"name": locator(prior.name), "fingerprint": prior.fingerprint, "text_length": text_length},
        "loras": [],
    }


def save_model(
    folder: Path,
    model: ControlledModel,
    prior: PriorSource,
    inherited: dict[str, str],
    bundle_prior: bool = False,
    loras: Sequence[Lora] = (),
) -> None:
    """Export the adapters, with the licences that they inherit.

    The `loras` that the prior had in training are copied in, and with `bundle_prior` so is the prior.
    """
    manifest = model_manifest(model.adapters, model.encoder, model.clip, model.sampling, prior, model.prior.text_length)
    if bundle_prior:
        manifest["prior"]["name"] = None
    manifest["loras"] = [{"scale": lora.scale, "expert": lora.expert} for lora in loras]
    terms = inherited | licences(prior.name, *(str(lora.source) for lora in loras))
    with write_export(folder, "model", model.adapters.state_dict(), **manifest, licences=terms) as partial:
        if bundle_prior:
            prior.copy(partial / BUNDLED_PRIOR)
        for number, lora in enumerate(loras):
            (partial / BUNDLED_LORAS).mkdir(exist_ok=True)
            shutil.copyfile(lora.file(), _lora_path(partial, number))


def prior_location(folder: Path, manifest: dict[str, Any]) -> str:
    """Return the folder or the hub id of a model's prior."""
    return manifest["prior"]["name"] or str(folder / BUNDLED_PRIOR)


def bundled_loras(folder: Path, manifest: dict[str, Any]) -> list[Lora]:
    """Return, verified, the LoRAs that a model's prior had in training."""
    if manifest["loras"]:
        verify_weights(folder / BUNDLED_LORAS)
    return [Lora(_lora_path(folder, n), lora["scale"], lora["expert"]) for n, lora in enumerate(manifest["loras"])]


def _lora_path(folder: Path, number: int) -> Path:
    return folder / BUNDLED_LORAS / f"{number}.safetensors"


class ModelExport:
    """What `save_model` wrote, checked against its prior but with nothing large loaded."""

    def __init__(
        self, folder: Path, prior_name: str | None, allow_other_prior: bool = False, check_weights: bool = True
    ) -> None:
        """`prior_name` says where its prior is now. `allow_other_prior` accepts other weights of the same shapes.

        Without `check_weights`, only the prior's configs are read.
        """
        self.folder, manifest = folder, read_export(folder, "model")
        if expert := manifest["expert"]:
            raise UserError(f"{folder} has only the {expert} expert's adapters; join the other's with `c2r combine`.")
        self.prior = open_prior(prior_name or prior_location(folder, manifest), use_checksums=not allow_other_prior)
        if check_weights and self.prior.fingerprint != manifest["prior"]["fingerprint"]:
            self.prior.verify()  # so that damage is not taken for a fine-tune
            self._require_same_shapes(manifest["num_reinjections"])
            if not allow_other_prior:
                raise UserError(
                    f"{folder} was trained on another prior than {self.prior.name}; give its own as --prior or, for a "
                    "fine-tune or a re-saved copy of that, add --allow-other-prior (`allow_other_prior` in Python)."
                )
        self.manifest, self.text_length = manifest, manifest["prior"]["text_length"]
        self.clip = ClipShape(**manifest["clip"] | {"size": tuple(manifest["clip"]["size"])})
        self.sampling = Sampling(**manifest["sampling"])
        self.loras = bundled_loras(folder, manifest)
        """The adapters were trained with these on the prior, and need them."""
        self.stills = manifest["stills"] and StillSettings(**manifest["stills"])

    def _require_same_shapes(self, num_reinjections: int) -> None:
        shape = self.prior.shape
        widths = [len(t) for name, t in read_weights(self.folder).items() if name.endswith("fusion.out.bias")]
        if widths != [shape.width] * shape.num_experts or shape.num_blocks < num_reinjections:
            raise UserError(
                f"{self.folder} was trained on another prior than {self.prior.name}, with {len(widths)} expert(s) of "
                f"width {widths[0]}, and does not fit its shapes; give its own as --prior."
            )

    def networks(self) -> tuple[DinoEncoder, Adapters]:
        """Load the encoder and the adapters, frozen."""
        manifest, experts = self.manifest, range(self.prior.shape.num_experts)
        encoder, widths = DinoEncoder.from_description(manifest["encoder"]), AdapterWidths(**manifest["widths"])
        context = ContextShape.described(manifest["context"])
        adapters = Adapters(
            experts, encoder.dim, self.prior.shape, widths, manifest["num_reinjections"], context, self.stills
        )
        load_weights(adapters, self.folder)
        return encoder, adapters.requires_grad_(False).eval()
