# SPDX-License-Identifier: GPL-3.0-or-later
import json
import os
import tomllib
from pathlib import Path

import numpy as np
import pytest


def values(struct):
    properties = (one for one in struct.bl_rna.properties if not (one.is_readonly or one.is_deprecated))
    return {
        one.identifier: np.array(getattr(struct, one.identifier)).tolist()
        for one in properties
        if one.type != "POINTER"
    }


def settings_of(scene):
    parts = [scene, scene.render, scene.render.image_settings, scene.display, scene.display.shading, scene.world]
    parts += [scene.view_settings, *scene.view_layers, *scene.objects, *scene.sequence_editor.strips]
    return [values(part) for part in parts]


def rendered(bpy, scene, frame, path):
    """What F12 shows at a frame, in levels of 255."""
    scene.frame_set(frame)
    scene.render.filepath = str(path)
    with bpy.context.temp_override(scene=scene):
        bpy.ops.render.render(write_still=True)
    image = bpy.data.images.load(str(path))
    return np.reshape(image.pixels, (image.size[1], image.size[0], 4)) * 255


def leftovers(bpy):
    return [*Path(bpy.app.tempdir).rglob("*.blend"), *Path(bpy.path.abspath("//takes")).glob("*")]


def test_a_scene_becomes_a_strip_for_each_take_whose_frames_line_up(bpy, scene, models, wait, tmp_path):
    bpy.data.images.new("Still", 32, 32).save(filepath=bpy.path.abspath("//still.png"))
    settings = scene.c2r
    settings.model, settings.reference = bpy.path.relpath(str(models / "model")), "//still.png"
    settings.seed, settings.num_takes, settings.strength = 7, 2, 0.5
    settings.use_range, settings.frame_start, settings.frame_end = True, 1002, 1007
    settings.keep = bpy.data.collections.new("Hero")
    settings.keep.objects.link(bpy.data.objects["Cube"])
    before, file = settings_of(scene), bpy.data.filepath

    assert bpy.ops.c2r.generate() == {"FINISHED"}
    status = wait()
    assert (
        not status.error
        and status.messages[-1].startswith("Done")
        and (status.stage, status.done) == ("Take 2 of 2", 1)
    )
    assert settings_of(scene) == before and bpy.data.filepath == file
    edit = settings.edit
    first, second = strips = list(edit.sequence_editor.strips)
    assert [(strip.channel, strip.left_handle, strip.right_handle) for strip in strips] == [
        (1, 1002, 1008),
        (2, 1002, 1008),
    ]
    assert bpy.data.workspaces["Layout"].sequencer_scene == edit
    for strip, seed in zip(strips, (7, 8), strict=True):
        record = json.loads(Path(bpy.path.abspath(strip.directory), "generated.json").read_bytes())
        assert strip.directory.startswith("//takes") and strip.name.endswith(f"seed {seed}")
        assert (record["prompt"], record["seed"], record["strength"]) == (settings.prompt, seed, 0.5)
        assert record["fps"] == pytest.approx(24000 / 1001) and record["reference"]

    # The kept cube is the playblast's own, so it shows which of the scene's frames is in the sequencer.
    render = scene.render
    render.engine, render.image_settings.media_type = "BLENDER_WORKBENCH", "IMAGE"
    render.image_settings.color_mode = "RGBA"
    render.use_stamp = render.use_border = render.use_sequencer = False
    edit.render.dither_intensity = 0
    cubes = {frame: rendered(bpy, scene, frame, tmp_path / f"cube{frame}.png") for frame in range(1001, 1009)}
    for frame in range(1002, 1008):
        shown = rendered(bpy, edit, frame, tmp_path / f"edit{frame}.png")
        errors = {number: np.abs(shown - cube)[cube[..., 3] > 253].mean() for number, cube in cubes.items()}
        assert [number for number, error in errors.items() if error < 1] == [frame], errors
    second.mute = True
    assert np.abs(rendered(bpy, edit, 1007, tmp_path / "other.png") - shown).mean() > 1 and not first.mute


def test_vace_gets_the_z_pass_and_a_second_run_goes_above_the_first(bpy, scene, models, wait, stand_in):
    scene.c2r.model, scene.frame_end = str(models / "vace"), 1003
    bpy.ops.c2r.generate()
    assert not wait().error
    [strip] = scene.c2r.edit.sequence_editor.strips
    folder = Path(bpy.path.abspath(strip.directory))
    assert json.loads((folder / "generated.json").read_bytes())["depth"]
    assert (strip.left_handle, strip.right_handle) == (1001, 1004)

    event = json.dumps({"event": "output", "take": 1, "path": "'\"$take\"'"}).replace('\\"', '"')
    stand_in('for last; do :; done; take="${last#--output=}"', f'cp "{folder}"/*.png "$take"', f"echo '{event}'")
    bpy.ops.c2r.generate()
    assert not wait().error
    places = [(strip.channel, Path(strip.directory).name) for strip in scene.c2r.edit.sequence_editor.strips]
    assert places == [(1, "Scene_001"), (2, "Scene_002")]


def test_an_error_of_c2r_is_shown_and_changes_nothing(bpy, scene, wait, tmp_path):
    scene.c2r.model, scene.frame_end = str(tmp_path), 1002
    before = settings_of(scene)
    bpy.ops.c2r.generate()
    assert str(tmp_path) in wait().error
    assert settings_of(scene) == before and not scene.c2r.edit and not leftovers(bpy)


def test_a_crash_is_shown_with_its_last_line(bpy, scene, wait, stand_in):
    scene.frame_end = 1001
    stand_in("echo 'first' >&2", "echo 'Out of memory' >&2", "exit 3")
    bpy.ops.c2r.generate()
    assert wait().error == "c2r stopped with code 3. Out of memory"


@pytest.mark.parametrize("how", ["cancel", "open another file"])
def test_a_running_job_shows_progress_and_can_be_ended(bpy, scene, wait, stand_in, tmp_path, how):
    scene.frame_end = 1001
    event = json.dumps({"event": "progress", "take": 2, "takes": 2, "done": 0.5})
    stand_in(f"echo $$ > {tmp_path}/pid", f"echo '{event}'", "exec sleep 600")
    bpy.ops.c2r.generate()
    assert wait(lambda status: status.stage == "Take 2 of 2").done == 0.75 and not bpy.ops.c2r.generate.poll()
    if how == "cancel":
        bpy.ops.c2r.cancel()
        assert wait().messages == ["Cancelled."]
    else:
        bpy.ops.wm.revert_mainfile()
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)
    assert bpy.ops.c2r.generate.poll() and not leftovers(bpy)


@pytest.mark.parametrize(
    ("owner", "name", "value", "advice"),
    [
        ("preferences", "program", "no-such-c2r", "Install c2r"),
        ("preferences", "options", "--lora 'a", "open quote"),
        ("scene", "camera", None, "no camera. Add one"),
        ("settings", "model", " ", "Choose a model"),
        ("settings", "model", "//gone", "gone is not there. Choose a folder"),
        ("settings", "prompt", "", "Write a prompt"),
        ("settings", "reference", "//gone.png", "Choose a picture"),
        ("settings", "output", "", "choose an Output"),
    ],
)
def test_what_is_missing_is_named_before_anything_runs(bpy, scene, preferences, jobs, owner, name, value, advice):
    setattr({"preferences": preferences, "scene": scene, "settings": scene.c2r}[owner], name, value)
    assert bpy.ops.c2r.generate() == {"CANCELLED"}
    assert advice in jobs.status.error and not jobs.status.steps


def test_the_extension_has_the_version_of_c2r():
    root = Path(__file__).parents[3]
    manifest = tomllib.loads((root / "integrations/blender/extension/blender_manifest.toml").read_text())
    assert manifest["version"] == tomllib.loads((root / "pyproject.toml").read_text())["project"]["version"]
