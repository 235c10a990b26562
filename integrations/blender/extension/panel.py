# SPDX-License-Identifier: GPL-3.0-or-later
"""The panel in the Render properties, and its two buttons."""

import textwrap

import bpy

from . import jobs
from .settings import preferences
from .shot import ShotError, find_program, read_shot

PIXELS_PER_LETTER, MARGIN_LETTERS, NUM_MESSAGES = 6.5, 10, 3


class Generate(bpy.types.Operator):
    """Render a playblast of the scene's camera, and put c2r's takes of it in the sequencer."""

    bl_idname, bl_label = "c2r.generate", "Generate"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return not jobs.status.steps

    def execute(self, context: bpy.types.Context) -> set[str]:
        try:
            jobs.start(read_shot(context.scene, context.view_layer))
        except ShotError as error:
            jobs.refuse(str(error))
            return {"CANCELLED"}
        return {"FINISHED"}


class Cancel(bpy.types.Operator):
    """Stop generating. Finished takes are kept."""

    bl_idname, bl_label = "c2r.cancel", "Cancel"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return bool(jobs.status.steps)

    def execute(self, context: bpy.types.Context) -> set[str]:
        jobs.status.is_cancelled = True
        return {"FINISHED"}


class Panel(bpy.types.Panel):
    """A shot's settings, and the state of the job."""

    bl_idname, bl_label = "RENDER_PT_c2r", "c2r"
    bl_space_type, bl_region_type, bl_context = "PROPERTIES", "WINDOW", "render"

    def draw(self, context: bpy.types.Context) -> None:
        layout, settings, status = self.layout, context.scene.c2r, jobs.status
        layout.use_property_split, layout.use_property_decorate = True, False
        layout.textbox(settings, "prompt", initial_visible_lines=2, placeholder="What the video should show")
        if not find_program():
            layout.prop(preferences(), "program")
        for name in ("model", "reference", "strength", "seed", "num_takes", "use_range"):
            layout.prop(settings, name)
        frames = layout.column(align=True)
        frames.enabled = settings.use_range
        for name in ("frame_start", "frame_end"):
            frames.prop(settings if settings.use_range else context.scene, name, text=name[6:].title())
        for name in ("keep", "output", "edit"):
            layout.prop(settings, name)

        row = layout.row()
        row.scale_y = 1.5
        if status.steps:
            row.progress(factor=status.done, text=f"{status.stage}: {status.done:.0%}")
            row.operator(Cancel.bl_idname, text="", icon="CANCEL")
        else:
            row.operator(Generate.bl_idname, icon="RENDER_ANIMATION")
        for message in status.messages[-NUM_MESSAGES:]:
            self._paragraph(context, message, "INFO")
        if status.error:
            self._paragraph(context, status.error, "ERROR")
            if status.stage == jobs.LOADING and not bpy.app.online_access:
                self._paragraph(context, "To download a model, allow Online Access in Preferences > System.", "INFO")

    def _paragraph(self, context: bpy.types.Context, text: str, icon: str) -> None:
        """Labels do not wrap by themselves."""
        letters = context.region.width / context.preferences.system.ui_scale / PIXELS_PER_LETTER - MARGIN_LETTERS
        column = self.layout.column(align=True)
        column.alert = icon == "ERROR"
        for number, line in enumerate(textwrap.wrap(text, max(int(letters), 20))):
            column.label(text=line, icon="BLANK1" if number else icon, translate=False)
