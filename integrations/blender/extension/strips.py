# SPDX-License-Identifier: GPL-3.0-or-later
"""Put takes in the sequencer."""

from pathlib import Path

import bpy

FORMAT = (
    "resolution_x",
    "resolution_y",
    "resolution_percentage",
    "pixel_aspect_x",
    "pixel_aspect_y",
    "fps",
    "fps_base",
)


def edit_scene(scene: bpy.types.Scene) -> bpy.types.Scene:
    """Return the scene that holds a shot's takes, and make it if there is none.

    Strips in the shot's own scene would be rendered in place of its camera, and pass through its view transform.
    """
    if not scene.c2r.edit:
        edit = scene.c2r.edit = bpy.data.scenes.new(f"{scene.name} takes")
        for name in FORMAT:
            setattr(edit.render, name, getattr(scene.render, name))
        edit.frame_start, edit.frame_end, edit.frame_current = scene.frame_start, scene.frame_end, scene.frame_current
        edit.view_settings.view_transform = "Standard"
    for workspace in bpy.data.workspaces:
        workspace.sequencer_scene = workspace.sequencer_scene or scene.c2r.edit
    return scene.c2r.edit


def add_take(scene: bpy.types.Scene, name: str, folder: Path, frame_start: int) -> None:
    """Add a folder of frames as one strip, above all others."""
    strips = edit_scene(scene).sequence_editor_create().strips
    first, *others = sorted(folder.glob("*.png"))
    channel = max((strip.channel for strip in strips), default=0) + 1
    path = bpy.path.relpath(str(first)) if bpy.data.is_saved else str(first)
    strip = strips.new_image(name, path, channel, frame_start, fit_method="FIT")
    for frame in others:
        strip.elements.append(frame.name)
    strip.invalidate_cache("COMPOSITE")  # or the preview goes on showing the take below
