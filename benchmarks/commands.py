"""Time each command on a small input and on one ten times as large: from the shell, and in a Python that has started.

python -m benchmarks.commands DEMO [COMMAND ...]

DEMO is what `c2r demo` wrote. The input is 2 or 20 videos of two seconds at 320×180, or one of 2 or 20 seconds.
"""

import io
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from c2r.cli.main import main
from c2r.cli.quiet import quiet_libraries
from c2r.media.frames import encode_png
from c2r.media.writer import write_video
from tests import tiny

PREPARE = "prepare --input videos --output out val=0 test=0 size=[320,180]"
ADAPTER = "--config configs/adapter/mini.yaml --model.prior demo/prior --model.bridge demo/bridge --data.path clips"
ADAPTER += " --model.export_dir null --trainer.default_root_dir out"
GENERATE = "generate long.mp4 --model demo/model --prompt a"
SCORE = "--output out --size 96x64 --frames 17"
COMMANDS = {
    "prepare clips": f"{PREPARE} num_frames=17 captioner=null --config data_recipes/folder.yaml",
    "prepare pairs": f"{PREPARE} fps=2 --config data_recipes/pairs-filters.yaml",
    "prepare cache": "prepare --config data_recipes/mini/cache.yaml --input clips --output out bridge=demo/bridge "
    "prior=demo/prior",
    "inspect": "inspect clips --sheet out/sheet.png",
    "plan": f"plan {ADAPTER}",
    "check": f"check {ADAPTER}",
    "fit": f"fit {ADAPTER} --trainer.max_steps {{count}}",
    "coarsen": "coarsen long.mp4 --bridge demo/bridge --look clay --output out/a.mp4",
    "generate": f"{GENERATE} --output out/a.mp4",
    "generate folder": "generate videos --model demo/model --prompt a --output out",
    "generate stills": f"{GENERATE} --output out/a.mp4 --reference still.png --keyframe last:still.png",
    "generate ProRes": f"{GENERATE} --output out/a.mov --match-input --codec prores",
    "generate EXR": f"{GENERATE} --output out/a.####.exr --match-input",
    "prepare world": "prepare --config data_recipes/world/clips.yaml --output out val=0 train={count}0",
    "prepare looks": f"{PREPARE} fps=2 depth_model=guess --config data_recipes/pairs.yaml",
    "eval flicker": f"eval flicker --bridge demo/bridge --videos videos {SCORE}",
    "eval gap": "eval gap --bridge demo/bridge --videos videos --renders videos --output out",
    "eval generation": f"eval generation --controls videos --outputs a=videos {SCORE}",
    "export-pairs": "export-pairs --bridge demo/bridge --videos videos --output out --size 320x176 --frames 17",
}
PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket")


def write_inputs(folder: Path, demo: Path, count: int) -> None:
    """Make the folder that the commands run in."""
    for number in range(count):
        frames = tiny.filmed(PHOTOGRAPHS[number % 4], 32, (320, 180), speed=1 + number // 4)
        write_video(folder / f"videos/{number}.mp4", frames, 16)
    write_video(folder / "long.mp4", tiny.filmed("coffee", 16 * count, (320, 180)), 16)
    (folder / "still.png").write_bytes(encode_png(tiny.photograph("rocket", (320, 180))))
    (folder / "demo").symlink_to(demo)
    os.chdir(folder)
    recipes = "--config data_recipes/folder.yaml --config data_recipes/mini/clips.yaml"
    seconds(f"prepare {recipes} --input videos --output clips val=0 test=0 per_source=10", in_shell=False)


def seconds(command: str, in_shell: bool) -> float:
    """Run a command, which must succeed."""
    shutil.rmtree("out", ignore_errors=True)
    started, arguments = time.perf_counter(), shlex.split(command)
    if in_shell:
        subprocess.run([sys.executable, "-m", "c2r", *arguments], check=True, capture_output=True)
    else:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as messages:
            status = main(arguments)
        if status:
            sys.exit(messages.getvalue())
    return time.perf_counter() - started


def report(demo: Path, names: list[str]) -> None:
    """Print a Markdown table of seconds."""
    with tempfile.TemporaryDirectory() as scratch:
        for count in (2, 20):
            write_inputs(Path(scratch, str(count)), demo, count)
        print("| command | shell | ten times | Python | ten times |\n|---|---:|---:|---:|---:|")
        print(f"| `--help` | {seconds('--help', in_shell=True):.1f} | | | |")
        for name in names or COMMANDS:
            times = []
            for in_shell, count in [(False, 2), (True, 2), (True, 20), (False, 2), (False, 20)]:  # the first imports
                os.chdir(Path(scratch, str(count)))
                times.append(seconds(COMMANDS[name].format(count=count), in_shell))
            print(f"| `{name}` |", *(f"{one:.1f} |" for one in times[1:]), flush=True)


if __name__ == "__main__":
    with quiet_libraries():
        report(Path(sys.argv[1]).resolve(), sys.argv[2:])
