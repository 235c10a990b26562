# SPDX-License-Identifier: GPL-3.0-or-later
"""Install the built zip in a Blender of its own. `make test-integrations` runs these tests, on a Python with `bpy`."""

import importlib
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
PACKAGE = "bl_ext.user_default.c2r"


def write_program(path, *lines):
    path.write_text("\n".join(["#!/bin/sh", *lines, ""]))
    path.chmod(0o755)
    return str(path)


@pytest.fixture(scope="session")
def bpy(tmp_path_factory):
    home = tmp_path_factory.mktemp("blender")
    os.environ["BLENDER_USER_RESOURCES"] = str(home)  # read when bpy is imported
    import bpy

    install = bpy.ops.extensions.package_install_files
    assert install(filepath=str(ROOT / "dist/c2r-blender.zip"), repo="user_default") == {"FINISHED"}
    command = shlex.join([sys.executable, str(Path(__file__).with_name("blender_program.py"))])
    bpy.app.binary_path = write_program(home / "blender", f'exec {command} "$@"')
    return bpy


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    script = [ROOT / ".venv/bin/python", "-m", "integrations.blender.tests.small_models", folder]
    subprocess.run(script, cwd=ROOT, check=True)
    return folder


@pytest.fixture
def jobs(bpy):
    return importlib.import_module(f"{PACKAGE}.jobs")


@pytest.fixture
def preferences(bpy):
    preferences = bpy.context.preferences.addons[PACKAGE].preferences
    preferences.program, preferences.options = str(ROOT / ".venv/bin/c2r"), "--device cpu --steps 1 --size 64x48"
    return preferences


@pytest.fixture
def stand_in(preferences, tmp_path):
    """Put a shell script in the place of c2r."""
    return lambda *lines: setattr(preferences, "program", write_program(tmp_path / "c2r", *lines))


@pytest.fixture
def scene(bpy, preferences, tmp_path):
    """A saved file whose cube crosses the view, with settings that would each spoil a playblast."""
    bpy.ops.wm.read_homefile()
    scene, cube = bpy.context.scene, bpy.data.objects["Cube"]
    scene.frame_start, scene.frame_end, scene.frame_step = 1001, 1008, 2
    for frame, place in ((1001, -2), (1008, 2)):
        cube.location.y = place
        cube.keyframe_insert("location", frame=frame)
        cube.keyframe_insert("color", frame=frame)
    render = scene.render
    render.resolution_x, render.resolution_y, render.resolution_percentage = 150, 106, 50
    render.fps, render.fps_base, render.dither_intensity = 24, 1.001, 0
    render.engine, render.filepath, render.image_settings.media_type = "CYCLES", "//final/", "VIDEO"
    render.use_stamp = render.use_border = render.use_crop_to_border = render.film_transparent = True
    render.border_max_x = 0.5
    scene.sequence_editor_create().strips.new_effect("Slate", "COLOR", 1, 1001, length=8)
    scene.c2r.prompt = '--a "red" cube; $HOME, 雪'
    (folder := tmp_path / "my shots").mkdir()
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "sh010.blend"))
    return scene


@pytest.fixture
def wait(jobs):
    """Do the work of Blender's timer, which runs only in a window, until the job ends or something is so."""

    def wait(until=lambda status: False):
        deadline = time.monotonic() + 300
        while jobs.advance() and not until(jobs.status):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return jobs.status

    yield wait
    jobs.abandon()
