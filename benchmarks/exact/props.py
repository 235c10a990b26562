"""Meshes, materials, lights and walking figures. Workbench shows every material as Blender's default grey."""

import functools
import math
import random

import bpy
from mathutils import Vector

type Triple = tuple[float, float, float]

FPS = 16
COLOURS: dict[str, Triple] = {
    "red": (0.6, 0.03, 0.02),
    "blue": (0.03, 0.12, 0.6),
    "yellow": (0.8, 0.55, 0.03),
    "green": (0.04, 0.4, 0.06),
    "white": (0.8, 0.8, 0.78),
    "purple": (0.25, 0.04, 0.45),
}
SURFACES: dict[str, tuple[Triple, Triple, float, tuple[float, float] | None]] = {
    "grass": ((0.03, 0.12, 0.01), (0.14, 0.26, 0.04), 0.9, None),
    "sand": ((0.42, 0.29, 0.13), (0.62, 0.48, 0.26), 0.9, None),
    "snow": ((0.62, 0.68, 0.78), (0.88, 0.88, 0.9), 0.6, None),
    "asphalt": ((0.03, 0.03, 0.035), (0.09, 0.09, 0.09), 0.6, None),
    "concrete": ((0.25, 0.24, 0.22), (0.45, 0.44, 0.41), 0.8, None),
    "plaster": ((0.58, 0.52, 0.42), (0.72, 0.68, 0.6), 0.9, None),
    "brick": ((0.22, 0.05, 0.03), (0.42, 0.15, 0.08), 0.8, (0.5, 0.2)),
    "stone": ((0.25, 0.21, 0.15), (0.55, 0.48, 0.36), 0.7, (0.9, 0.45)),
    "wood": ((0.14, 0.06, 0.02), (0.38, 0.2, 0.08), 0.35, (1.4, 0.18)),
    "tile": ((0.2, 0.3, 0.33), (0.6, 0.66, 0.66), 0.2, (0.5, 0.5)),
}
"""Two colours, the roughness, and the size in metres of the bricks or boards, if there are any."""
LIGHTS: dict[str, tuple[Triple, Triple, Triple, float]] = {
    "at noon": ((0.55, 0.68, 0.85), (0.12, 0.28, 0.7), (3.0, 2.85, 2.6), 55),
    "at sunset": ((0.95, 0.42, 0.18), (0.14, 0.15, 0.36), (3.6, 1.8, 0.7), 14),
    "at night": ((0.03, 0.045, 0.1), (0.01, 0.015, 0.045), (0.3, 0.38, 0.65), 40),
}
"""The sky's colour at the horizon and overhead, the sun's colour, and its elevation in degrees."""
PRIMITIVES = ("cube", "uv_sphere", "ico_sphere", "cylinder", "cone", "torus", "monkey")


def reset() -> bpy.types.Scene:
    """Start from the factory's settings, with no objects."""
    bpy.ops.wm.read_factory_settings()
    bpy.data.batch_remove(bpy.data.objects)
    _mesh.cache_clear()
    return bpy.context.scene


@functools.cache
def _mesh(primitive: str) -> bpy.types.Mesh:
    getattr(bpy.ops.mesh, f"primitive_{primitive}_add")()
    mesh = bpy.context.object.data
    mesh.materials.append(None)
    bpy.data.objects.remove(bpy.context.object)
    return mesh


def add(data: bpy.types.ID | None, place: Triple, parent: bpy.types.Object | None = None) -> bpy.types.Object:
    """Add an object. With no data it is an empty, which others can hang from."""
    thing = bpy.data.objects.new("Prop", data)
    thing.location, thing.parent = place, parent
    bpy.context.scene.collection.objects.link(thing)
    return thing


def solid(
    material: bpy.types.Material,
    centre: Triple,
    size: Triple,
    primitive: str = "cube",
    parent: bpy.types.Object | None = None,
) -> bpy.types.Object:
    """Add one of `PRIMITIVES`."""
    thing = add(_mesh(primitive), centre, parent)
    thing.scale = Vector(size) / 2
    thing.material_slots[0].link = "OBJECT"
    thing.material_slots[0].material = material
    return thing


def paint(colour: Triple, roughness: float = 0.5, glow: float = 0) -> bpy.types.Material:
    """Make a material of one colour."""
    material = bpy.data.materials.new("Paint")
    inputs = material.node_tree.nodes["Principled BSDF"].inputs
    inputs["Base Color"].default_value = inputs["Emission Color"].default_value = (*colour, 1)
    inputs["Roughness"].default_value, inputs["Emission Strength"].default_value = roughness, glow
    return material


def surface(name: str, is_wall: bool = False) -> bpy.types.Material:
    """Make one of `SURFACES`. Its pattern is fixed in the world, so it is for things that stand still."""
    dark, light, roughness, bricks = SURFACES[name]
    material = paint(light, roughness)
    nodes, link = material.node_tree.nodes, material.node_tree.links.new
    position = nodes.new("ShaderNodeNewGeometry").outputs["Position"]
    if bricks:
        turn, pattern = nodes.new("ShaderNodeMapping"), nodes.new("ShaderNodeTexBrick")
        # A wall takes the pattern from the diagonal, so that it shows on sides that face either way.
        turn.inputs["Rotation"].default_value = (math.pi / 2, math.pi / 4, 0) if is_wall else (0, 0, 0)
        values = {"Color1": (*dark, 1), "Color2": (*light, 1), "Mortar": (0.1, 0.09, 0.08, 1), "Mortar Size": 0.012}
        for key, value in (values | {"Scale": 1, "Brick Width": bricks[0], "Row Height": bricks[1]}).items():
            pattern.inputs[key].default_value = value
        link(position, turn.inputs["Vector"])
        link(turn.outputs[0], pattern.inputs["Vector"])
        colour = pattern.outputs["Color"]
    else:
        noise = nodes.new("ShaderNodeTexNoise")
        for key, value in {"Scale": 1.2, "Detail": 4, "Roughness": 0.7}.items():
            noise.inputs[key].default_value = value
        link(position, noise.inputs["Vector"])
        colour = _ramp(material.node_tree, noise.outputs[0], {0.35: dark, 0.65: light})
    link(colour, nodes["Principled BSDF"].inputs["Base Color"])
    return material


def _ramp(tree: bpy.types.NodeTree, value: bpy.types.NodeSocket, stops: dict[float, Triple]) -> bpy.types.NodeSocket:
    ramp = tree.nodes.new("ShaderNodeValToRGB")
    for element, (position, colour) in zip(ramp.color_ramp.elements, stops.items(), strict=True):
        element.position, element.color = position, (*colour, 1)
    tree.links.new(value, ramp.inputs[0])
    return ramp.outputs["Color"]


def daylight(name: str, heading: float) -> None:
    """Add the sky and the sun of one of `LIGHTS`. At a heading of 0 the sun shines towards +y."""
    horizon, zenith, colour, elevation = LIGHTS[name]
    tree = bpy.context.scene.world.node_tree
    axes = tree.nodes.new("ShaderNodeSeparateXYZ")
    tree.links.new(tree.nodes.new("ShaderNodeTexCoord").outputs["Generated"], axes.inputs[0])
    tree.links.new(_ramp(tree, axes.outputs["Z"], {0: horizon, 0.45: zenith}), tree.nodes["Background"].inputs["Color"])
    bpy.context.scene.world.cycles.sampling_method = "NONE"  # so smooth a sky needs no importance map
    sun = add(bpy.data.lights.new("Sun", "SUN"), (0, 0, 10))
    sun.data.energy, sun.data.color = max(colour), Vector(colour) / max(colour)
    sun.rotation_euler = math.radians(90 - elevation), 0, heading


def lamp(place: Triple, watts: float) -> None:
    """Add a warm, soft light."""
    light = add(bpy.data.lights.new("Lamp", "POINT"), place).data
    light.energy, light.color, light.shadow_soft_size = watts, (1, 0.82, 0.62), 0.15


def frames() -> dict[int, float]:
    """Map each of the scene's frames to its time in seconds."""
    scene = bpy.context.scene
    return {frame: (frame - scene.frame_start) / FPS for frame in range(scene.frame_start, scene.frame_end + 1)}


def travel(thing: bpy.types.Object, velocity: Triple) -> None:
    """Move an object in a straight line, in metres a second."""
    start = thing.location.copy()
    for frame, time in frames().items():
        thing.location = start + Vector(velocity) * time
        thing.keyframe_insert("location", frame=frame)


def walker(rng: random.Random, colour: str, place: Triple, heading: float) -> list[bpy.types.Object]:
    """Add a mannequin that walks, in a shirt of this colour, and return its parts. At a heading of 0 it goes to +y."""
    shirt, trousers = paint(COLOURS[colour], 0.8), paint((0.02, 0.03, 0.07), 0.8)
    skin = paint(rng.choice([(0.62, 0.4, 0.29), (0.36, 0.19, 0.11), (0.14, 0.07, 0.04)]))
    body, speed, phase = add(None, place), rng.uniform(0.7, 1.2), rng.uniform(0, math.tau)
    body.rotation_euler.z = heading
    travel(body, (-speed * math.sin(heading), speed * math.cos(heading), 0))
    parts = [solid(shirt, (0, 0, 1.2), (0.44, 0.28, 0.62), "cylinder", body)]
    parts.append(solid(skin, (0, 0, 1.66), (0.22, 0.24, 0.28), "uv_sphere", body))
    for side in (-1, 1):
        limbs = [(trousers, 0.11, 0.9, 0.9, 0.18, side), (shirt, 0.28, 1.47, 0.66, 0.12, -side)]
        for material, across, height, length, width, swing in limbs:
            joint = add(None, (side * across, 0, height), body)
            parts.append(solid(material, (0, 0, -length / 2), (width, width, length), "cylinder", joint))
            for frame, time in frames().items():
                joint.rotation_euler.x = 0.4 * swing * math.sin(5 * speed * time + phase)
                joint.keyframe_insert("rotation_euler", frame=frame)
    return parts
