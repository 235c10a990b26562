"""`make bench`: time each row beside its baseline. docs/performance.md describes them."""

import argparse
import gc
import io
import json
import shutil
import sys
import time
from contextlib import redirect_stderr
from pathlib import Path
from pkgutil import resolve_name

from c2r.cli.quiet import quiet_libraries
from c2r.errors import one_line
from c2r.files import write_json

CPU_ROWS = {
    "load_clips": ("loading", "2x"),
    "load_pairs": ("loading", "2x"),
    "prepare": ("preparing", "2x"),
    "eval_flicker": ("mini", "3x"),
    "adapter_step": ("mini", "2x"),
    "generate": ("mini", "3x"),
    "control_overhead": ("overhead", "0.95x"),
    "control_overhead_mini": ("overhead", ""),
    "stock_vace": ("stock", "1x"),
    "stock_ti2v": ("stock", "1x"),
    "stock_i2v": ("stock", "1x"),
}
GPU_ROWS = {
    "gpu_draft": ("whole_clips", "64 fps"),
    "gpu_forward": ("accelerated", "2.0 s"),
    "gpu_forward_fp8": ("accelerated", "2.0 s"),
    "gpu_step_480p": ("accelerated", "500 TF/s"),
    "gpu_bridge": ("accelerated", "80 fps"),
    "gpu_four_steps": ("whole_clips", "10 s"),
    "gpu_fast": ("whole_clips", "90 s"),
}
"""Each row's module and target."""


def main(arguments: list[str]) -> int:
    """Print a line for each row, and keep the results beside those of the rows that were not run."""
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    rows = CPU_ROWS | GPU_ROWS
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(rows)}, or gpu; default: all that can run")
    parser.add_argument("--demo", type=Path, default="runs/demo", help="what `c2r demo` wrote; it is run if need be")
    parser.add_argument("--output", type=Path, default="runs/bench.json", help="its scratch folder goes beside it")
    options = parser.parse_args(arguments)
    if unknown := set(options.rows) - {*rows, "gpu"}:
        parser.error(f"there is no row {min(unknown)}")

    import torch

    from benchmarks.speed.race import Disagreement

    names = [name for row in options.rows for name in (GPU_ROWS if row == "gpu" else [row])]
    names = names or list(rows if torch.cuda.is_available() else CPU_ROWS)
    if any(rows[name][0] in ("preparing", "loading") for name in names) and not shutil.which("ffmpeg"):
        parser.error("the footage and a baseline need the ffmpeg program; install it")
    if any("mini" in name + rows[name][0] for name in names) and not (options.demo / "report.html").exists():
        from c2r.mini.demo.run import run_demo

        run_demo(options.demo)
    scratch, status = options.output.with_suffix(""), 0
    results = json.loads(options.output.read_bytes()) if options.output.exists() else {}
    print(f"{'row':<22}{'target':>9}{'ours':>9}{'baseline':>10}{'ratio':>8} (spread)")
    for name in names:
        shutil.rmtree(scratch / "work", ignore_errors=True)
        results.pop(name, None)
        started = time.monotonic()
        try:
            with redirect_stderr(io.StringIO()):
                results[name], line = resolve_name(f"benchmarks.speed.{rows[name][0]}:{name}")(
                    scratch, options.demo
                ).run()
        except (Disagreement, torch.OutOfMemoryError) as error:
            line, status = f"  FAILED: {one_line(error)}", 1
        print(f"{name:<22}{rows[name][1]:>9}{line}  [{time.monotonic() - started:.0f} s]", flush=True)
        write_json(options.output, results)
        torch.compiler.reset()
        gc.collect()
        torch.cuda.empty_cache()
    if not options.rows and not torch.cuda.is_available():
        print("The GPU rows are not measured: there is no CUDA GPU.")
    return status


if __name__ == "__main__":
    with quiet_libraries():
        sys.exit(main(sys.argv[1:]))
