"""A folder in which shards and models are made, by the same code and configs as `c2r prepare` and `c2r fit`."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from c2r.errors import UserError, one_line
from c2r.prepare.engine.config import load_recipe
from c2r.priors.base import open_prior
from c2r.training.launch.config_text import as_arguments
from c2r.training.launch.launcher import launch, read_settings
from c2r.workflow.stages import Stage

OUTPUTS = {
    "pairs": "data/pairs",
    "clips": "data/clips",
    "decoder": "decoder",
    "bridge": "bridge",
    "prior": "prior",
    "cache": "data/cache",
    "adapter": "model",
}
"""What each kind of stage makes, in the order in which they run."""
SHARDS = {"decoder": "pairs", "bridge": "pairs", "prior": "clips", "adapter": "clips"}
"""The kinds that train, and what each trains on."""
FROZEN_PARTS = {"bridge": ("decoder",), "adapter": ("bridge", "prior")}


def merge_settings(base: Path, overlays: Sequence[Path]) -> Any:
    """Merge the user's YAML files onto a base. An overlay may only have top-level keys that `base` has."""
    settings: Any = OmegaConf.create()
    for path in (base, *overlays):
        try:
            layer: Any = OmegaConf.load(path)
            if unknown := [key for key in layer if settings and key not in settings]:
                raise UserError(f"{path} sets `{unknown[0]}`; choose from {', '.join(settings)}.")
            settings = OmegaConf.merge(settings, layer)
        except (OmegaConfBaseException, yaml.YAMLError, TypeError, UnicodeDecodeError) as error:
            raise UserError(f"{path} does not fit {base.name}: {one_line(error)}") from error
    return OmegaConf.to_container(settings)


class Workspace:
    """Points each stage at the outputs of those before it.

    Args:
        output: The folder.
        configs: For each kind of stage that the run has, its stacked configs or data recipes.
        settings: For each kind, the settings that win over all others, named as on the command line.
    """

    def __init__(self, output: Path, configs: Mapping[str, Sequence[Path]], settings: Any) -> None:
        self.output, self.configs, self.settings, self.data = output, configs, settings, output / "data"

    def path(self, kind: str) -> Path:
        """Return the output of a kind of stage."""
        return self.output / OUTPUTS[kind]

    def stage(self, kind: str) -> Stage:
        """Return the stage that makes the cache, or trains a kind of model."""
        if kind == "prior":
            return self.path(kind), partial(self.fit_prior, self.path("bridge"))
        return self.path(kind), self.cache if kind == "cache" else partial(self.fit, kind)

    def defaults(self, kind: str) -> dict[str, Any]:
        """Return the settings that the run adds to a kind's configs."""
        is_cached = kind == "adapter" and "cache" in self.configs
        return {
            "data.path": self.path("cache" if is_cached else SHARDS[kind]),
            "model.export_dir": self.path(kind),
            "trainer.default_root_dir": self.output / "logs",
            **{f"model.{part}": self.path(part) for part in FROZEN_PARTS.get(kind, ()) if part in self.configs},
        }

    def arguments(self, kind: str, options: Mapping[str, Any] = {}, overlays: Sequence[Path] = ()) -> list[str]:
        """Return the arguments of `fit`."""
        settings = {**self.defaults(kind), **options, **self.settings[kind]}
        return [*(f"--config={path}" for path in (*self.configs[kind], *overlays)), *as_arguments(settings)]

    def init_args(self, kind: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the `init_args` of the model and of the data that `fit` would use."""
        config = read_settings(self.arguments(kind))
        return config["model"]["init_args"], config["data"]["init_args"]

    def fit(
        self,
        kind: str,
        shards: str | Path | None = None,
        export: Path | None = None,
        options: Mapping[str, Any] = {},
        overlays: Sequence[Path] = (),
    ) -> None:
        """Train a decoder, bridge, prior or adapter: by default on the run's own shards, into its own folder."""
        paths = {key: path for key, path in {"data.path": shards, "model.export_dir": export}.items() if path}
        self.launch(kind, self.arguments(kind, {**paths, **options}, overlays))

    def launch(self, kind: str, arguments: Sequence[str]) -> None:
        """Run `fit`, in this process."""
        launch(["fit", *arguments])

    def fit_prior(self, bridge: Path) -> None:
        """Train the prior. `bridge` is used if the config takes its layout hints from one."""
        hint = self.init_args("prior")[0].get("hint") or {}
        self.fit("prior", options={"model.hint.bridge": bridge} if hint.get("bridge") else {})

    def cache(self) -> None:
        """Cache the clips as the adapters' config needs them."""
        model, data = self.init_args("adapter")
        overrides = {
            "input": str(self.path("clips")),
            "output": str(self.path("cache")),
            "stills": bool(model["stills"] or open_prior(model["prior"]).shape.known_frames),
            **{key: model[key] for key in ("bridge", "prior", "text_length", "augmentation")},
            **{key: data[key] for key in ("size", "num_frames", "seed")},
        }
        load_recipe(self.configs["cache"], overrides | self.settings.get("cache", {})).run()
