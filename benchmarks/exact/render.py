"""Render the benchmark: each kind of set under each camera move. It needs a Python with `bpy`, which `make bpy` makes.

.venv-bpy/bin/python -m benchmarks.exact.render OUTPUT
"""

import argparse
import json
import random
import shutil
import tempfile
from pathlib import Path

import bpy
from mathutils import Matrix

from benchmarks.exact import props
from benchmarks.exact.moves import MOVES, Offset, camera_matrix, camera_path
from benchmarks.exact.sets import SETS, Set
from integrations.blender.extension.playblast import render_depth, render_frames, render_matte

PARTS = ("controls", "truth", "depth", "mattes", "held")
TO_OPENCV = Matrix.Diagonal((1, -1, -1, 1))
REFERENCE_VIEW = Offset(orbit=24, ahead=0.2, up=0.08)
"""No move passes through it, so the reference still gives away the look but no frame of the truth."""


def build(kind: str, move: str, options: argparse.Namespace) -> Set:
    """Make the scene and its camera. The six shots of a kind have the six colours."""
    rng, scene = random.Random(f"{options.seed} {kind} {move}"), props.reset()
    scene.frame_end, scene.render.fps = options.frames, props.FPS
    scene.render.resolution_x, scene.render.resolution_y = options.size
    colours = random.Random(f"{options.seed} {kind}").sample(list(props.COLOURS), len(MOVES))
    built = SETS[kind](rng, colours[list(MOVES).index(move)])

    scene.camera = camera = props.add(bpy.data.cameras.new("Camera"), built.eye)
    camera.data.lens, camera.data.sensor_fit, camera.rotation_mode = built.lens, "HORIZONTAL", "QUATERNION"
    path = camera_path(rng, move, built.eye, built.target, list(props.frames().values()))
    for frame, matrix in zip(props.frames(), path, strict=True):
        camera.matrix_basis = matrix
        camera.keyframe_insert("location", frame=frame)
        camera.keyframe_insert("rotation_quaternion", frame=frame)
    return built


def true_camera(scene: bpy.types.Scene) -> dict[str, object]:
    """Read the camera back from Blender, as `c2r eval generation --truth` takes it."""
    size, lens, matrices = [scene.render.resolution_x, scene.render.resolution_y], scene.camera.data, []
    for frame in props.frames():
        scene.frame_set(frame)
        matrices.append([list(row) for row in scene.camera.matrix_world @ TO_OPENCV])
    focal_length = size[0] * lens.lens / lens.sensor_width
    return {"fps": props.FPS, "size": size, "focal_length": focal_length, "camera_to_world": matrices}


def render_truth(scene: bpy.types.Scene, built: Set, folder: Path, reference: Path, samples: int) -> None:
    """Render the shot in Cycles, and its first moment from another place."""
    scene.view_settings.view_transform, scene.render.use_persistent_data = "Standard", True
    scene.cycles.samples, scene.cycles.max_bounces, scene.cycles.sample_clamp_indirect = samples, 4, 3
    scene.cycles.caustics_reflective = scene.cycles.use_light_tree = scene.cycles.use_adaptive_sampling = False
    scene.cycles.denoising_prefilter = "FAST"
    render_frames(scene, folder, "CYCLES")

    camera, last = scene.camera, scene.frame_end
    scene.camera, scene.frame_end = props.add(camera.data, built.eye), scene.frame_start
    scene.camera.matrix_basis = camera_matrix(built.eye, built.target, REFERENCE_VIEW)
    with tempfile.TemporaryDirectory() as scratch:
        render_frames(scene, Path(scratch), "CYCLES")
        shutil.copy(*Path(scratch).iterdir(), reference)
    scene.camera, scene.frame_end = camera, last


def render_shot(kind: str, move: str, options: argparse.Namespace) -> None:
    """Write one shot's files. The playblast is the add-on's, with Blender's default shading."""
    controls, truth, depth, mattes, held = (options.output / part / kind / move for part in PARTS)
    built, scene = build(kind, move, options), bpy.context.scene
    render_frames(scene, controls)
    controls.with_suffix(".txt").write_text(built.prompt + "\n")
    render_depth(scene, depth)
    render_truth(scene, built, truth, controls.with_suffix(".png"), options.samples)
    truth.with_suffix(".camera.json").write_text(json.dumps(true_camera(scene)))
    render_matte(scene, mattes, built.subjects)
    held.mkdir(parents=True)  # a baseline that learns nothing: the reference still, in every frame
    for frame in controls.iterdir():
        shutil.copy(controls.with_suffix(".png"), held / frame.name)


def main() -> None:
    """Render every shot into a new folder."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("output", type=Path)
    add("--size", type=int, nargs=2, default=(96, 64), metavar=("WIDTH", "HEIGHT"), help="default: 96 64")
    add("--frames", type=int, default=33, help=f"of each shot, at {props.FPS} fps; default: %(default)s")
    add("--samples", type=int, default=8, help="Cycles' samples for each pixel; default: %(default)s")
    add("--seed", type=int, default=0, help="scores are reported on 0, so tune on others")
    add("--sets", nargs="+", choices=SETS, default=list(SETS), help="default: all")
    options = parser.parse_args()
    if options.output.exists():
        parser.error(f"{options.output} exists; choose another output.")
    for kind in options.sets:
        for move in MOVES:
            render_shot(kind, move, options)


if __name__ == "__main__":
    main()
