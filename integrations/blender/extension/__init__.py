# SPDX-License-Identifier: GPL-3.0-or-later
"""c2r in Blender: a playblast of the scene's camera goes to the `c2r` program, and its takes come back as strips."""

import bpy

from . import jobs, panel, settings

CLASSES = (settings.Preferences, settings.ShotSettings, panel.Generate, panel.Cancel, panel.Panel)


def register() -> None:
    """Add the panel, and the settings of each scene."""
    for cls in CLASSES:
        bpy.utils.register_class(cls)
    bpy.types.Scene.c2r = bpy.props.PointerProperty(type=settings.ShotSettings)
    bpy.app.handlers.load_pre.append(jobs.abandon)


def unregister() -> None:
    """Stop a running job. Blender also calls this when it quits."""
    jobs.abandon()
    bpy.app.handlers.load_pre.remove(jobs.abandon)
    del bpy.types.Scene.c2r
    for cls in reversed(CLASSES):
        bpy.utils.unregister_class(cls)
