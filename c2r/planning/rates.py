"""What one GPU sustains, which turns FLOPs into hours."""

import json
from pathlib import Path

from c2r.errors import UserError

ASSUMED_TFLOPS = 400.0
"""About half of an H100's rate on a large bf16 matrix product."""

BENCHMARK, ROW = Path("runs/bench.json"), "gpu_step_480p"


def gpu_rate(given: float | None) -> tuple[float, str]:
    """Return TFLOP/s and where that comes from: the user, `make bench` on a GPU, or a guess."""
    if given:
        return given, "as given"
    try:
        row = json.loads(BENCHMARK.read_bytes()).get(ROW, {}) if BENCHMARK.is_file() else {}
        if row.get("device", "cpu") != "cpu":
            return float(row["tflops"]), f"measured on {row['device']}, in {BENCHMARK}"
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{BENCHMARK} was not written by `make bench`; remove it, or give --tflops.") from error
    return ASSUMED_TFLOPS, "a guess for an H100; give yours as --tflops"
