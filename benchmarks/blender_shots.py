"""Render default grey Workbench playblasts of Blender's primitives on a plane, each with a matte of its shapes.

Run it with a Python that has `bpy`, which c2r's own cannot have: `python benchmarks/blender_shots.py OUTPUT`.
"""

import argparse
import math
import random
from pathlib import Path

import bpy

PRIMITIVES = ("cube", "uv_sphere", "ico_sphere", "cylinder", "cone", "torus", "monkey")
SIZE, FPS, NUM_FRAMES = (480, 270), 24, 24


def build(rng: random.Random) -> list[bpy.types.Object]:
    """Start from the factory's scene, with its camera and shading, and return the shapes."""
    bpy.ops.wm.read_factory_settings()
    bpy.data.objects.remove(bpy.data.objects["Cube"])
    bpy.ops.mesh.primitive_plane_add(size=rng.choice([10, 20, 200]))
    shapes, count, start = [], rng.randint(2, 4), rng.uniform(0, math.tau)
    for number in range(count):
        getattr(bpy.ops.mesh, f"primitive_{rng.choice(PRIMITIVES)}_add")()
        shape, scale = bpy.context.object, rng.uniform(0.6, 1.2)
        angle, radius = start + number * math.tau / count, rng.uniform(1.4, 2.6)
        shape.scale, shape.rotation_euler.z = [scale] * 3, rng.uniform(0, math.tau)
        shape.location = radius * math.cos(angle), radius * math.sin(angle), shape.dimensions.z * scale / 2
        shape.keyframe_insert("location", frame=1)
        shape.location.x += rng.uniform(-0.7, 0.7)
        shape.location.y += rng.uniform(-0.7, 0.7)
        shape.keyframe_insert("location", frame=NUM_FRAMES)
        shapes.append(shape)

    bpy.ops.object.empty_add(location=(0, 0, 0.7))
    camera = bpy.context.scene.camera
    camera.constraints.new("TRACK_TO").target = bpy.context.object
    heading, distance, pitch = rng.uniform(0, math.tau), rng.uniform(10, 15), math.radians(rng.uniform(6, 32))
    for frame in (1, NUM_FRAMES):
        level = distance * math.cos(pitch)
        camera.location = level * math.cos(heading), level * math.sin(heading), 0.7 + distance * math.sin(pitch)
        camera.keyframe_insert("location", frame=frame)
        heading += rng.uniform(-0.25, 0.25)
    return shapes


def render(path: Path) -> None:
    """Write the scene's animation as H.264."""
    scene = bpy.context.scene
    scene.frame_end, settings = NUM_FRAMES, scene.render
    settings.engine, settings.fps, settings.filepath = "BLENDER_WORKBENCH", FPS, str(path.absolute())
    settings.resolution_x, settings.resolution_y = SIZE
    settings.image_settings.media_type = "VIDEO"
    settings.ffmpeg.format, settings.ffmpeg.codec = "MPEG4", "H264"
    bpy.ops.render.render(animation=True)


def paint_matte(shapes: list[bpy.types.Object]) -> None:
    """Make the shapes white and all else black."""
    scene = bpy.context.scene
    scene.display.shading.light, scene.display.shading.color_type = "FLAT", "OBJECT"
    scene.view_settings.view_transform, scene.world.color = "Raw", (0, 0, 0)
    for thing in scene.objects:
        thing.color = (1, 1, 1, 1) if thing in shapes else (0, 0, 0, 1)


def main() -> None:
    """Write `shots/N.mp4` and `mattes/N.mp4`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 30), metavar=("FIRST", "END"))
    options = parser.parse_args()
    for seed in range(*options.seeds):
        shapes = build(random.Random(seed))
        render(options.output / f"shots/{seed}.mp4")
        paint_matte(shapes)
        render(options.output / f"mattes/{seed}.mp4")


if __name__ == "__main__":
    main()
