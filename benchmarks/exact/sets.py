"""The four kinds of set. Each is built around the origin, to be seen from -y, in metres."""

import math
import random
from collections.abc import Callable
from typing import NamedTuple

import bpy

from benchmarks.exact.props import (
    COLOURS,
    LIGHTS,
    PRIMITIVES,
    Triple,
    daylight,
    lamp,
    paint,
    solid,
    surface,
    travel,
    walker,
)


class Set(NamedTuple):
    """`subjects` are white in the matte. The camera starts at `eye` and looks at `target`, with a `lens` in mm."""

    prompt: str
    subjects: list[bpy.types.Object]
    eye: Triple
    target: Triple
    lens: float


def shapes(rng: random.Random, colour: str) -> Set:
    """Blender's primitives on a plane: a first playblast, prompted in the words that the demo's model knows."""
    ground, light = rng.choice(["grass", "sand", "snow", "brick", "asphalt"]), rng.choice(list(LIGHTS))
    daylight(light, rng.uniform(-1.5, 1.5))
    solid(surface(ground), (0, 0, -0.5), (400, 400, 1))
    subjects, count, start = [], rng.randint(2, 4), rng.uniform(0, math.tau)
    for number in range(count):
        primitive, size = rng.choice(PRIMITIVES), rng.uniform(1.2, 2.4)
        angle, radius = start + number * math.tau / count, rng.uniform(1.6, 2.6)
        place = radius * math.cos(angle), radius * math.sin(angle), size / (8 if primitive == "torus" else 2)
        shape = solid(paint(COLOURS[colour], 0.35), place, (size, size, size), primitive)
        shape.rotation_euler.z = rng.uniform(0, math.tau)
        travel(shape, (rng.uniform(-0.3, 0.3), rng.uniform(-0.3, 0.3), 0))
        subjects.append(shape)
    eye = 0, -rng.uniform(10, 14), rng.uniform(2, 6)
    return Set(f"{colour} shapes on {ground} {light}", subjects, eye, (0, 0, 0.7), 50)


def interior(rng: random.Random, colour: str) -> Set:
    """A living room with a window, a sofa, a table and shelves, on either hand."""
    floor, walls = rng.choice(["wood", "tile", "stone"]), rng.choice(["plaster", "brick", "concrete"])
    light, side = rng.choice(list(LIGHTS)), rng.choice([-1, 1])
    wall, cloth, oak = surface(walls, True), paint(COLOURS[colour], 0.9), paint((0.25, 0.12, 0.04), 0.4)
    daylight(light, math.pi + rng.uniform(-0.6, 0.6))
    solid(surface("grass"), (0, 0, -0.6), (400, 400, 1))
    solid(surface(floor), (0, -1.5, -0.05), (8, 9, 0.1))
    solid(paint(COLOURS["white"]), (0, -1.5, 3.05), (8, 9, 0.1))
    solid(wall, (0, -6, 1.5), (8, 0.2, 3))
    solid(wall, (0, 3, 0.5), (8, 0.2, 1))
    solid(wall, (0, 3, 2.8), (8, 0.2, 0.4))
    for hand in (-1, 1):
        solid(wall, (4 * hand, -1.5, 1.5), (0.2, 9, 3))
        solid(wall, (2.7 * hand, 3, 1.8), (2.6, 0.2, 1.6))
        solid(oak, (0.47 * hand, 3, 1.8), (0.08, 0.1, 1.6))
        for y in (-1.5, 0.8):
            solid(paint(rng.choice(list(COLOURS.values()))), (3.87 * hand, y, 1.7), (0.08, rng.uniform(0.7, 1.3), 0.8))
        lamp((1.5 * hand, -1 + 1.5 * hand * side, 2.4), rng.uniform(70, 110))

    x = side * rng.uniform(0.8, 1.5)
    sofa = [solid(cloth, (x, 1.6, 0.25), (2.2, 0.9, 0.5)), solid(cloth, (x, 2.05, 0.5), (2.2, 0.25, 1))]
    sofa += [solid(cloth, (x + 1.15 * hand, 1.6, 0.35), (0.25, 1, 0.7)) for hand in (-1, 1)]
    x, y = -side * rng.uniform(0.2, 1), rng.uniform(-0.6, 0.2)
    solid(oak, (x, y, 0.66), (1.4, 0.9, 0.08))
    for across, along in ((-1, -1), (-1, 1), (1, -1), (1, 1)):
        solid(oak, (x + 0.6 * across, y + 0.35 * along, 0.31), (0.09, 0.09, 0.62))
    solid(paint(COLOURS["white"], 0.15), (x, y, 0.87), (0.3, 0.3, 0.34), rng.choice(["uv_sphere", "cone", "cylinder"]))
    for height in (0.5, 1.1, 1.7, 2.3):
        solid(oak, (-2.7 * side, 2.7, height), (1.8, 0.4, 0.06))
        for place in rng.sample(range(-2, 3), 3):
            book = paint(rng.choice(list(COLOURS.values())))
            solid(book, (-2.7 * side + 0.35 * place, 2.7, height + 0.2), (rng.uniform(0.1, 0.3), 0.25, 0.34))
    prompt = f"a living room with a {colour} sofa, a {floor} floor and {walls} walls {light}"
    return Set(prompt, sofa, (rng.uniform(-1, 1), -4, rng.uniform(1.2, 1.9)), (0, 1, 0.9), rng.uniform(24, 32))


def street(rng: random.Random, colour: str) -> Set:
    """Two rows of houses, street lamps, and a car in each lane."""
    walls, light = rng.choice(["brick", "stone", "plaster"]), rng.choice(list(LIGHTS))
    is_dark, black = light == "at night", paint((0.015, 0.018, 0.022), 0.15)
    glass = paint((1, 0.65, 0.3), glow=1) if is_dark else black
    fronts, pavement, white = [surface(walls, True), surface("concrete")], surface("stone"), paint(COLOURS["white"])
    daylight(light, rng.uniform(-0.5, 0.5))
    solid(surface("asphalt"), (0, 0, -0.5), (400, 400, 1))
    solid(fronts[0], (0, 34, 4), (30, 4, 8))
    for y in range(-12, 30, 4):
        solid(white, (0, y, 0), (0.2, 1.8, 0.02))
    cars = []
    for side in (-1, 1):
        solid(pavement, (5.5 * side, 8, 0), (3, 48, 0.3))
        for y in range(-12, 30, 7):
            floors, x = rng.randint(2, 3), side * rng.uniform(6.5, 7.5)
            solid(fronts[rng.random() < 0.25], (x + 3 * side, y, 1.5 * floors), (6, 7, 3 * floors + 1))
            for floor in range(floors):
                for along in (-1.7, 1.7):
                    solid(glass, (x, y + along, 1.8 + 3 * floor), (0.3, 1.5, 1.5))
        for y in (-3, 9, 21):
            solid(black, (4.6 * side, y, 2), (0.16, 0.16, 4), "cylinder")
            solid(white, (4.6 * side, y, 4.2), (0.5, 0.5, 0.5), "ico_sphere")
            if is_dark:
                lamp((3.9 * side, y, 4), 350)
        y, body = rng.uniform(-2, 2) + 4 * (side < 0), paint(COLOURS[colour], 0.2)
        car = [solid(body, (2 * side, y, 0.6), (1.7, 4, 0.6)), solid(black, (2 * side, y, 1.15), (1.5, 2, 0.5))]
        car.append(solid(body, (2 * side, y, 1.42), (1.5, 2, 0.06)))
        for across, along in ((-1, -1), (-1, 1), (1, -1), (1, 1)):
            car.append(solid(black, (2 * side + 0.8 * across, y + 1.3 * along, 0.33), (0.66, 0.66, 0.25), "cylinder"))
            car[-1].rotation_euler.y = math.pi / 2
        speed = side * rng.uniform(1, 3)
        for part in car:
            travel(part, (0, speed, 0))
        cars += car
    prompt = f"{colour} cars on a street of {walls} houses {light}"
    return Set(prompt, cars, (rng.uniform(-1, 1), -11, rng.uniform(1.7, 4)), (0, 1, 1.5), rng.uniform(26, 40))


def figures(rng: random.Random, colour: str) -> Set:
    """People who cross a square with columns and trees."""
    ground, light = rng.choice(["stone", "brick", "grass", "sand"]), rng.choice(list(LIGHTS))
    stone, leaves, bark = surface("plaster"), surface("grass"), paint((0.1, 0.06, 0.03), 0.9)
    daylight(light, rng.uniform(-1.2, 1.2))
    solid(surface(ground), (0, 0, -0.5), (400, 400, 1))
    solid(stone, (0, 6, 3.8), (16, 1, 0.6))
    for x in range(-7, 8, 2):
        solid(stone, (x, 6, 1.75), (0.5, 0.5, 3.5), "cylinder")
    for _ in range(10):
        angle, radius, size = rng.uniform(-0.3, math.pi + 0.3), rng.uniform(10, 16), rng.uniform(2.5, 4)
        x, y = radius * math.cos(angle), radius * math.sin(angle)
        solid(bark, (x, y, 1.2), (0.35, 0.35, 2.4), "cylinder")
        solid(leaves, (x, y, 2 + size / 2), (size, size, size), "ico_sphere")
    for side in (-1, 1):
        solid(bark, (side * rng.uniform(2.5, 4), 4, 0.25), (1.8, 0.5, 0.5))
    people, count = [], rng.randint(2, 4)
    for number in range(count):
        side = (-1) ** number
        place = side * rng.uniform(0.6, 1.8), number - 1, 0
        people += walker(rng, colour, place, side * math.pi / 2 + rng.uniform(-0.3, 0.3))
    prompt = f"{count} people in {colour} shirts walk on {ground} before a row of columns {light}"
    return Set(prompt, people, (0, -rng.uniform(5, 7), rng.uniform(1.2, 2.4)), (0, 0, 1.1), rng.uniform(30, 45))


SETS: dict[str, Callable[[random.Random, str], Set]] = {
    build.__name__: build for build in (shapes, interior, street, figures)
}
