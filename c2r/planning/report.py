"""`c2r plan`."""

import json
from collections.abc import Sequence
from typing import Any

from jsonargparse.typing import PositiveFloat
from lightning.pytorch.cli import LightningArgumentParser

from c2r.planning.plan import make_plan
from c2r.training.launch.launcher import SettingsReader, read_settings


class _PlanReader(SettingsReader):
    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        super().add_arguments_to_parser(parser)
        parser.add_argument("--json", action="store_true", help="Print JSON.")
        rate = "What one GPU sustains, in TFLOP/s. By default, what `make bench` measured here, or else a guess."
        parser.add_argument("--tflops", type=PositiveFloat | None, help=rate)


def report(arguments: Sequence[str]) -> None:
    """Print the plan of the run that `fit` would make with these arguments."""
    settings = read_settings(arguments, _PlanReader)
    plan = make_plan(settings, settings["tflops"])
    print(json.dumps(plan, indent=1) if settings["json"] else as_text(plan))


def as_text(plan: dict[str, Any]) -> str:
    """Lay a plan out for a terminal."""
    estimates = plan["estimates"]
    flops, passes = estimates["flops_per_step"], plan["accumulation"]
    counts = {
        "trainable parameters": f"{plan['trainable_parameters']:,} ({plan['trainable_parameters'] / 1e6:,.2f}M)",
        "frozen parameters": f"{plan['frozen_parameters']:,}",
        **({"  in the denoiser": f"{plan['denoiser_parameters']:,}"} if "denoiser_parameters" in plan else {}),
        "tokens a sample": f"{plan['tokens_per_sample']:,}",
        "global batch": f"{plan['global_batch_size']} (devices: {plan['devices']}, passes on each: {passes})",
        "steps": f"{plan['steps']:,}",
    }
    shares = ", ".join(f"{part} {value / flops:.0%}" for part, value in estimates["flops_by_part"].items())
    sizes = ", ".join(f"{part} {size:.1f}" for part, size in estimates["memory_gb_by_part"].items())
    rate = f"at {estimates['tflops']:g} TFLOP/s ({estimates['tflops_basis']})"
    estimated = {
        "FLOPs a step": f"{flops:.3g} ({shares})",
        "memory per GPU": f"{estimates['memory_gb']:.1f} GB ({sizes})",
        "GPU-hours": f"{estimates['gpu_hours']:,.1f} {rate}",
        "hours": f"{estimates['hours']:,.1f}",
        "CPU cores a machine": f"{estimates['cpu_cores']} (data.num_workers of {estimates['loader_workers']} or more)",
    }
    rows = [[f"  {name:<22}{value}" for name, value in table.items()] for table in (counts, estimated)]
    return "\n".join(["Counted", *rows[0], "Estimated, for bf16 on a GPU", *rows[1], *plan["assumptions"]])
