# SPDX-License-Identifier: GPL-3.0-or-later
"""Render a scene's playblast, Z pass and matte with Workbench.

These functions change the scene, so the add-on runs this file in a second Blender, on a copy of the artist's file:

    blender --background copy.blend --python playblast.py -- REQUEST.json
"""

import itertools
import json
import sys
from collections.abc import Collection
from pathlib import Path

import bpy
from bpy_extras.anim_utils import animdata_get_channelbag_for_assigned_slot


def render_frames(scene: bpy.types.Scene, folder: Path, engine: str = "BLENDER_WORKBENCH", exr: bool = False) -> None:
    """Write every frame of the camera's whole view as `0001.png` and so on, or as multilayer EXR."""
    render, image = scene.render, scene.render.image_settings
    render.engine, render.filepath, scene.frame_step = engine, str(folder.absolute() / "####"), 1
    render.use_sequencer = render.use_compositing = render.use_multiview = render.use_freestyle = False
    render.use_stamp = render.use_border = render.film_transparent = False
    render.save_output = render.use_file_extension = render.use_overwrite = True
    image.media_type, image.color_management = "MULTI_LAYER_IMAGE" if exr else "IMAGE", "FOLLOW_SCENE"
    if exr:
        image.color_depth, image.exr_codec = "32", "ZIP"
    else:
        image.file_format, image.color_mode, image.color_depth = "PNG", "RGB", "8"
    with bpy.context.temp_override(scene=scene):
        bpy.ops.render.render(animation=True)


def render_depth(scene: bpy.types.Scene, folder: Path) -> None:
    """Write the Z pass, without anti-aliasing, which would blend near and far."""
    anti_aliasing, scene.display.render_aa = scene.display.render_aa, "OFF"
    for layer in scene.view_layers:
        layer.use_pass_z = True
    render_frames(scene, folder, exr=True)
    scene.display.render_aa = anti_aliasing


def render_matte(scene: bpy.types.Scene, folder: Path, objects: Collection[bpy.types.Object]) -> None:
    """Write the visible parts of these objects in white on black. It repaints the scene, so it must come last."""
    shading, view = scene.display.shading, scene.view_settings
    shading.light, shading.color_type = "FLAT", "OBJECT"
    shading.show_shadows = shading.show_cavity = shading.show_object_outline = shading.show_xray = False
    scene.display_settings.display_device = "sRGB"
    view.view_transform, view.look, view.exposure, view.gamma = "Raw", "None", 0, 1
    view.use_curve_mapping = view.use_white_balance = False
    scene.render.dither_intensity = 0
    scene.world = bpy.data.worlds.new("Matte")
    scene.world.color = (0, 0, 0)
    white = set(objects)
    for thing in bpy.data.objects:
        _mute_colour_animation(thing)
        thing.color = (1, 1, 1, 1) if thing in white else (0, 0, 0, 1)
    render_frames(scene, folder)


def _mute_colour_animation(thing: bpy.types.Object) -> None:
    if animation := thing.animation_data:
        keyed = animdata_get_channelbag_for_assigned_slot(animation)
        for curve in [*animation.drivers, *(keyed.fcurves if keyed else ())]:
            curve.mute |= curve.data_path == "color"


def main(request: Path) -> None:
    """Render each pass into a folder beside the request. Progress is printed as `c2r generate` prints it."""
    options = json.loads(request.read_bytes())
    scene = bpy.data.scenes[options["scene"]]
    scene.frame_start, scene.frame_end = options["frames"]
    for layer in scene.view_layers:
        layer.use = layer.name == options["view_layer"]
    total = (1 + options["depth"] + bool(options["keep"])) * (scene.frame_end - scene.frame_start + 1)
    counts = itertools.count(1)

    def report(*_: object) -> None:
        # The first newline ends any line of Blender's own that is half written.
        print("\n" + json.dumps({"event": "progress", "done": next(counts) / total}), flush=True)

    bpy.app.handlers.render_write.append(report)
    render_frames(scene, request.with_name("playblast"))
    if options["depth"]:
        render_depth(scene, request.with_name("depth"))
    if keep := set(options["keep"]):
        render_matte(scene, request.with_name("matte"), [one for one in bpy.data.objects if one.name_full in keep])


if __name__ == "__main__":
    main(Path(sys.argv[-1]))
