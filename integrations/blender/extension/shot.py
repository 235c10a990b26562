# SPDX-License-Identifier: GPL-3.0-or-later
"""Check a scene's settings, and turn them into the two commands that make its takes."""

import json
import os
import shlex
import shutil
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import bpy

from .settings import preferences


class ShotError(Exception):
    """Its message tells the artist what to do."""


@dataclass(frozen=True)
class Shot:
    """Plain values, read when Generate is pressed: later edits and undo steps cannot change a running job."""

    scene_uid: int
    scene_name: str
    view_layer: str
    frames: range
    seeds: range
    keep: list[str]
    needs_depth: bool
    output: Path
    program: str
    options: list[str]

    def prepare_playblast(self, scratch: Path) -> list[str]:
        """Save a copy of the open file, and return the command that renders its passes into `scratch`."""
        copy, request = scratch / "copy.blend", scratch / "request.json"
        bpy.ops.wm.save_as_mainfile(filepath=str(copy), copy=True, compress=False)
        passes = {"frames": [self.frames[0], self.frames[-1]], "depth": self.needs_depth, "keep": self.keep}
        request.write_text(json.dumps({"scene": self.scene_name, "view_layer": self.view_layer, **passes}))
        scripts = "--enable-autoexec" if _runs_scripts() else "--disable-autoexec"
        script = ["--python-exit-code", "1", "--python", str(Path(__file__).with_name("playblast.py"))]
        return [bpy.app.binary_path, "--background", scripts, str(copy), *script, "--", str(request)]

    def generate_command(self, scratch: Path, output: Path) -> list[str]:
        """Return the command that turns those passes into a folder of PNG frames for each take."""
        command = [self.program, "generate", str(scratch / "playblast/####.png"), *self.options]
        command += [f"--depth={scratch / 'depth/####.exr'}"] * self.needs_depth
        command += [f"--keep={scratch / 'matte/####.png'}"] * bool(self.keep)
        return [*command, "--seed", *map(str, self.seeds), "--match-input", "--progress=json", f"--output={output}/"]


def read_shot(scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer) -> Shot:
    """Raise `ShotError` for the first thing that is missing."""
    settings = scene.c2r
    if not (program := find_program()):
        raise ShotError("The c2r program was not found. Install c2r, and set Program to its .venv/bin/c2r.")
    if not scene.camera:
        raise ShotError("The scene has no camera. Add one, and choose it in the Scene properties.")
    model = _model(settings.model.strip())
    if not settings.prompt.strip():
        raise ShotError("Write a prompt that says what the video should show.")
    limits = settings if settings.use_range else scene
    if limits.frame_end < limits.frame_start:
        raise ShotError("The frame range ends before it starts. Raise End.")
    if settings.keep and not settings.keep.all_objects:
        raise ShotError(f"The collection {settings.keep.name} is empty. Put the objects to keep in it, or clear Keep.")
    if not settings.output or (settings.output.startswith("//") and not bpy.data.is_saved):
        raise ShotError("The takes need a place. Save the .blend file, or choose an Output folder.")
    try:
        options = shlex.split(preferences().options)
    except ValueError as error:
        raise ShotError("More Options, in the add-on's preferences, has an open quote. Close it.") from error

    fps = scene.render.fps / Fraction(f"{scene.render.fps_base:.6g}")
    options += [f"--model={model}", f"--prompt={settings.prompt}", f"--strength={settings.strength:g}", f"--fps={fps}"]
    if settings.reference:
        if not (reference := _path(settings.reference)).is_file():
            raise ShotError(f"The reference {reference} is not there. Choose a picture, or clear Reference.")
        options.append(f"--reference={reference}")
    return Shot(
        scene_uid=scene.session_uid,
        scene_name=scene.name,
        view_layer=view_layer.name,
        frames=range(limits.frame_start, limits.frame_end + 1),
        seeds=range(settings.seed, settings.seed + settings.num_takes),
        keep=[thing.name_full for thing in settings.keep.all_objects] if settings.keep else [],
        needs_depth=not Path(model, "c2r.json").is_file(),  # c2r's own models read only the playblast
        output=_path(settings.output),
        program=program,
        options=options,
    )


def find_program() -> str | None:
    """Return the path of `c2r`, if it can be run."""
    return shutil.which(os.path.expanduser(preferences().program))  # noqa: PTH111  (Path would drop a leading ./)


def _model(text: str) -> str:
    """Return a folder's full path. A name or a hub id is left for c2r to check."""
    if not text:
        raise ShotError("Choose a model: a folder that c2r exported, or a name such as vace-1.3b.")
    if not text.startswith(("/", "~")):
        return text
    if not (folder := _path(text)).is_dir():
        raise ShotError(f"The model {folder} is not there. Choose a folder that c2r exported, or write vace-1.3b.")
    return str(folder)


def _path(text: str) -> Path:
    return Path(bpy.path.abspath(text)).expanduser().resolve()


def _runs_scripts() -> bool:
    """Tell whether the artist lets the open file run its scripts and drivers. Blender 5.2 has no `autoexec`."""
    is_trusted = bpy.context.preferences.filepaths.use_scripts_auto_execute and not bpy.app.autoexec_fail
    return getattr(bpy.app, "autoexec", is_trusted)
