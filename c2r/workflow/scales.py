"""A scale: the YAML file that says which configs `c2r train` runs, for how long, and on what hardware."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import torch
import yaml
from jsonargparse import ArgumentError, ArgumentParser
from jsonargparse.typing import ClosedUnitInterval, PositiveFloat, PositiveInt

from c2r.errors import UserError, faulty_setting, one_line
from c2r.files import shipped
from c2r.runtime.precision import best_device
from c2r.workflow.workspace import OUTPUTS, SHARDS, merge_settings

FOLDER = "configs/scales"
REQUIRED_STAGES = ("pairs", "clips", "bridge", "adapter")


@dataclass(order=True)
class Hardware:
    """GPUs, and the memory of the smallest."""

    gpus: int = 0
    gpu_memory_gb: float = 0

    @classmethod
    def present(cls) -> Self:
        """Look at this machine."""
        count = torch.cuda.device_count() if best_device().type == "cuda" else 0
        return cls(
            count, min((torch.cuda.get_device_properties(n).total_memory / 1e9 for n in range(count)), default=0)
        )

    def meets(self, needs: Self) -> bool:
        """Tell whether there are enough GPUs, each large enough."""
        return self.gpus >= needs.gpus and self.gpu_memory_gb >= needs.gpu_memory_gb

    def __str__(self) -> str:
        return f"{self.gpus} GPU{'s' * (self.gpus > 1)} of {self.gpu_memory_gb:.0f} GB" if self.gpus else "no GPU"


@dataclass
class Length:
    """A stage trains for so many epochs, but at least `min_steps`, and at most its config's `trainer.max_steps`."""

    epochs: PositiveFloat
    min_steps: PositiveInt


@dataclass
class SampleCost:
    """About what one sample of a stage takes."""

    seconds: float
    megabytes: float = 0


@dataclass
class HeldOut:
    """The `share` of the clips in each of the test and validation splits, and the most that both may take together."""

    share: ClosedUnitInterval = 0.05
    max_share: ClosedUnitInterval = 0.25


@dataclass
class ReportSettings:
    """How many held-out clips are generated, how many videos `--renders` compares, and the VGG of LPIPS."""

    num_clips: PositiveInt = 6
    max_gap_videos: PositiveInt = 200
    vgg: str = "timm/vgg16.tv_in1k"


@dataclass
class Scale:
    """One file of configs/scales/.

    Args:
        configs: The stacked configs or data recipes of each stage. A stage with none is left out.
        tflops: What one device sustains, for the plan's hours.
        needs: The least hardware.
        memory_gb: The main memory that the run needs.
        length: For each stage that trains.
        cost: For the others, in the plan.
        check: The stages that `c2r check` tries first, each with its `--min-psnr`.
        held_out: The scenes that nothing trains on.
        report: What is scored.
    """

    configs: dict[str, list[str]]
    tflops: PositiveFloat
    needs: Hardware = field(default_factory=Hardware)
    memory_gb: float = 0
    length: dict[str, Length] = field(default_factory=dict)
    cost: dict[str, SampleCost] = field(default_factory=dict)
    check: dict[str, float | None] = field(default_factory=dict)
    held_out: HeldOut = field(default_factory=HeldOut)
    report: ReportSettings = field(default_factory=ReportSettings)

    def __post_init__(self) -> None:
        self.name = ""
        self.settings: dict[str, dict[str, Any]] = {}
        """The file's section for each kind of stage: overrides of its configs, named as on the command line."""
        if missing := [kind for kind in REQUIRED_STAGES if not self.configs.get(kind)]:
            raise UserError(f"The scale has no `configs.{missing[0]}`; name that stage's config.")
        for key, kinds in {"configs": OUTPUTS, "cost": [*OUTPUTS, "report"], "length": SHARDS, "check": SHARDS}.items():
            if unknown := getattr(self, key).keys() - kinds:
                raise UserError(f"The scale sets `{key}.{min(unknown)}`; choose from {', '.join(kinds)}.")

    def config_files(self) -> dict[str, list[Path]]:
        """Find each stage's configs, in the order in which the stages run."""
        return {kind: list(map(_find, self.configs[kind])) for kind in OUTPUTS if self.configs.get(kind)}


def scale_names() -> list[str]:
    """List the scales that ship with c2r."""
    return sorted(path.stem for path in shipped(FOLDER).glob("*.yaml"))


def load_scale(name: str, overlays: Sequence[Path] = (), overrides: Mapping[str, str] = {}) -> Scale:
    """Read a shipped scale or a file. `overlays` are merged onto it, and the `overrides` of `KEY=VALUE` win."""
    if name.strip().lower() in scale_names():
        name = name.strip().lower()
        path = _find(f"{FOLDER}/{name}.yaml")
    elif not (path := Path(name)).is_file():
        raise UserError(f"There is no scale '{name}'; give a YAML file, or one of {', '.join(scale_names())}.")
    values = merge_settings(path, overlays)
    parser = ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(Scale)
    try:
        settings = {kind: dict(values.pop(kind, None) or {}) for kind in OUTPUTS}
        for key, text in overrides.items():
            kind, _, setting = key.partition(".")
            if kind in settings and setting:
                settings[kind][setting] = text  # `fit` and `prepare` know its type
            else:
                _override(values, key, yaml.safe_load(text))
        scale = Scale(**vars(parser.instantiate(parser.parse_object(values))))
    except ArgumentError as error:
        raise UserError(f"The scale {name}: {faulty_setting(error)}") from error
    except (yaml.YAMLError, TypeError, ValueError, AttributeError) as error:
        raise UserError(
            f"The scale {name} has a setting of the wrong shape; fix it. ({one_line(error, 200)})"
        ) from error
    scale.name, scale.settings = name, settings
    return scale


def largest_scale(hardware: Hardware) -> str:
    """Name the shipped scale that makes the most of this hardware."""
    needs = {name: load_scale(name).needs for name in scale_names()}
    return max((name for name in needs if hardware.meets(needs[name])), key=needs.__getitem__)


def _override(values: dict[str, Any], key: str, value: Any) -> None:
    """Set a dotted key or, if it ends in `+`, append to its list."""
    *parents, last = key.removesuffix("+").split(".")
    for parent in parents:
        values = values.setdefault(parent, {})
    values[last] = [*values.get(last, ()), value] if key.endswith("+") else value


def _find(config: str) -> Path:
    """As with `--config`, a file in the working directory wins over the shipped one of that name."""
    path = Path(config) if Path(config).exists() else shipped(config)
    if not path.is_file():
        raise UserError(f"The scale names {config}, which does not exist; give a file of yours or of c2r's.")
    return path
