# SPDX-License-Identifier: GPL-3.0-or-later
"""What the artist sets: the program in the preferences, and each shot's settings in its scene."""

import bpy
from bpy.props import BoolProperty, FloatProperty, IntProperty, PointerProperty, StringProperty

RELATIVE = {"PATH_SUPPORTS_BLEND_RELATIVE"}
MAX_FRAME = 1_048_574
"""Blender's own."""


class Preferences(bpy.types.AddonPreferences):
    """These are not stored in the scene, so that a .blend file from elsewhere cannot choose what is run."""

    bl_idname = __package__

    program: StringProperty(
        name="Program", description="The c2r program, such as c2r/.venv/bin/c2r", default="c2r", subtype="FILE_PATH"
    )
    options: StringProperty(name="More Options", description="For c2r generate, such as --preset fast or --device cpu")

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.prop(self, "program")
        self.layout.prop(self, "options")


class ShotSettings(bpy.types.PropertyGroup):
    """`scene.c2r`."""

    model: StringProperty(
        name="Model",
        description="A model's folder, its hub id, or a name such as vace-1.3b",
        default="vace-1.3b",
        subtype="DIR_PATH",
        options=RELATIVE,
    )
    prompt: StringProperty(name="Prompt", description="What the result should show")
    reference: StringProperty(
        name="Reference", description="A still whose look the video takes", subtype="FILE_PATH", options=RELATIVE
    )
    strength: FloatProperty(
        name="Strength", description="How closely the video follows the scene", default=1, min=0, max=10, soft_max=1
    )
    seed: IntProperty(name="Seed", description="The first take's; each further take counts up", default=4321)
    num_takes: IntProperty(name="Takes", default=1, min=1, max=32)
    use_range: BoolProperty(name="Frame Range", description="Generate these frames instead of the scene's range")
    frame_start: IntProperty(name="Start", default=1, min=0, max=MAX_FRAME)
    frame_end: IntProperty(name="End", default=81, min=0, max=MAX_FRAME)
    keep: PointerProperty(
        name="Keep", description="Objects that stay as they are in the playblast", type=bpy.types.Collection
    )
    output: StringProperty(
        name="Output", description="The folder for the takes", default="//takes/", subtype="DIR_PATH", options=RELATIVE
    )
    edit: PointerProperty(name="Edit", description="The scene whose sequencer gets the takes", type=bpy.types.Scene)


def preferences() -> Preferences:
    """Return the add-on's."""
    return bpy.context.preferences.addons[__package__].preferences
