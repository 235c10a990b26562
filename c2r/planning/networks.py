"""The real classes at their real sizes on the meta device, found from whatever a config names."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from omegaconf import OmegaConf
from transformers import AutoConfig

from c2r.errors import UserError
from c2r.exports.bridge import empty_decoder
from c2r.exports.format import read_export
from c2r.files import shipped
from c2r.models.bridge import Bridge
from c2r.models.decoder import PixelDecoder
from c2r.models.encoder import DinoEncoder, EncoderSpec
from c2r.models.layers import ContextShape
from c2r.models.rae import PublishedDecoder
from c2r.planning import published
from c2r.plugins import load_plugin, plugin_names
from c2r.priors.base import INDEX, Prior, open_prior
from c2r.runtime.pretrained import loading
from c2r.training.launch.launcher import read_settings

Settings = dict[str, Any]
"""A module's `init_args`."""


@dataclass
class Networks:
    """Builds networks, frozen unless said otherwise, and notes what it had to assume."""

    assumptions: list[str] = field(default_factory=list)
    planned: dict[str, Settings] = field(default_factory=dict)
    """For exports that are not trained yet, the settings that will make them."""

    def encoder(self, spec: EncoderSpec) -> DinoEncoder:
        """Build an encoder that trains."""
        with torch.device("meta"):
            return DinoEncoder(spec, model_config(spec.name))

    def decoder(self, source: str | Settings) -> tuple[DinoEncoder, PixelDecoder]:
        """Build a published or an exported decoder, and its encoder."""
        if isinstance(source, dict):
            rae = PublishedDecoder(**source)
            shape = rae.read()[1] if Path(rae.source).is_dir() else published.RAE_DECODER | {"overlap": rae.overlap}
            return self._pair(rae.features(), "rae", shape)
        if not Path(source).exists():
            return self.recipe_decoder(self._future_settings(source))
        manifest = read_export(Path(source), "decoder")
        return self._pair(EncoderSpec.described(manifest["encoder"]), manifest["architecture"], manifest["shape"])

    def recipe_decoder(self, settings: Settings) -> tuple[DinoEncoder, PixelDecoder]:
        """Build what `DecoderRecipe` trains, and its encoder."""
        spec = EncoderSpec(**settings["encoder"])
        shape = {"dim": model_config(spec.name).hidden_size, "width": settings["width"], "depth": settings["depth"]}
        return self._pair(spec, "conv", shape)

    def bridge(self, folder: str) -> tuple[DinoEncoder, PixelDecoder, Bridge]:
        """Build an exported bridge, after its encoder and decoder."""
        if Path(folder).exists():
            settings = read_export(Path(folder), "bridge")["shape"] | {"decoder": str(Path(folder, "decoder"))}
        else:
            settings = self._future_settings(folder)
        encoder, decoder, bridge = self.recipe_bridge(settings)
        return encoder, decoder, bridge.requires_grad_(False)

    def recipe_bridge(self, settings: Settings) -> tuple[DinoEncoder, PixelDecoder, Bridge]:
        """Build what `R2CBridge` trains, after its encoder and decoder."""
        if not (looks := settings["looks"]):
            self.assumptions.append(
                "The pairs are not there yet, so they are taken to have four looks, as the paper's do."
            )
            looks = list("abcd")
        if settings.get("extends"):
            encoder, decoder, base = self.bridge(settings["extends"])
            with torch.device("meta"):
                return encoder, decoder, base.new_heads(looks)
        encoder, decoder = self.decoder(settings["decoder"])
        shape = looks, settings["head_width"], 0, ContextShape.described(settings["context"])
        backbone = self.encoder(encoder.spec)
        if not settings.get("train_backbone", True):
            backbone.requires_grad_(False)
        with torch.device("meta"):
            return encoder, decoder, Bridge(backbone, *shape)

    def prior(self, name: str, dtype: torch.dtype) -> Prior:
        """Build a prior. Its one expert stands for all."""
        for kind in plugin_names("priors"):
            if prior := load_plugin("priors", kind).published(name, dtype):
                return prior
        if not Path(name).exists() and (name in self.planned or name in _shipped_exports()):
            return load_plugin("aids", "empty_prior")(self._future_settings(name), dtype)
        return open_prior(str(_on_disk(name, INDEX))).empty(dtype)

    def _pair(self, spec: EncoderSpec, architecture: str, shape: Settings) -> tuple[DinoEncoder, PixelDecoder]:
        manifest = {"architecture": architecture, "encoder": {"cell": spec.cell}, "licences": {}, "shape": shape}
        return self.encoder(spec).requires_grad_(False).eval(), empty_decoder(manifest)

    def _future_settings(self, export: str) -> Settings:
        """An export that is not trained yet is as `planned`, or else as the shipped config that writes it makes it."""
        if export in self.planned:
            return self.planned[export]
        if export not in _shipped_exports():
            raise UserError(f"{export} does not exist; train it first, or give an export of the same shape.")
        config = _shipped_exports()[export]
        self.assumptions.append(f"{export} is not there yet, so it is taken to be as {config} makes it.")
        return read_settings(["--config", str(shipped(config))])["model"]["init_args"]


def _shipped_exports() -> dict[str, str]:
    """Map the `export_dir` of each shipped config to that config."""
    configs = [path for kind in ("decoder", "bridge", "prior") for path in shipped(f"configs/{kind}").glob("*.yaml")]
    return {
        OmegaConf.select(OmegaConf.load(path), "model.init_args.export_dir"): "/".join(path.parts[-3:])
        for path in configs
    }


def _on_disk(name: str, marker: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    with loading(name):
        cached = try_to_load_from_cache(name, marker)
    if not isinstance(cached, str):
        raise UserError(f"The shape of {name} is not known offline; give a folder, or run `c2r check --fetch-only`.")
    return Path(cached).parent


def model_config(name: str) -> Any:
    """Return a transformers model's config, offline."""
    if name in published.TRANSFORMERS:
        return AutoConfig.for_model(**published.TRANSFORMERS[name])
    with loading(name):
        return AutoConfig.from_pretrained(_on_disk(name, "config.json"), trust_remote_code=False)
