import itertools
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from c2r.cli.main import main
from c2r.files import shipped
from c2r.mini.demo.scores import blurred
from c2r.mini.world.appearance import APPEARANCES, WORDINGS, Appearance
from c2r.mini.world.blockouts import BLOCKOUTS
from c2r.mini.world.finished import LIGHTS, finish
from c2r.mini.world.measures import Judge, colours_in
from c2r.mini.world.scene import Scene, Shot
from c2r.mini.world.tracing import SKY
from tests import tiny

SIZE = (48, 32)
numbers = st.integers(0, 10_000)


@given(numbers, st.sampled_from(APPEARANCES))
def test_a_blockout_carries_nothing_of_the_appearance(number, other):
    scene = Scene.numbered("train", number)
    first, second = (Shot(one, SIZE, 1) for one in (scene, replace(scene, appearance=other)))
    assert all(np.array_equal(first.blockout(look), second.blockout(look)) for look in BLOCKOUTS)
    assert np.array_equal(first.finished(), second.finished()) == (other == scene.appearance)
    assert not np.ptp(first.blockout("clay"), axis=-1).any()


@given(numbers)
def test_a_scene_repeats_and_its_matte_marks_what_a_colour_changes(number):
    short, long = (Shot(Scene.numbered("val", number), SIZE, count) for count in (1, 3))
    assert np.abs(short.finished().astype(int) - long.finished()[:1]).mean() < 0.1
    red, blue = (short.finished(Appearance(colour, "snow", "noon")) for colour in ("red", "blue"))
    assert np.array_equal((red != blue).any(-1), short.geometry.matte() > 0)


def test_training_lacks_the_held_out_combinations_but_no_pair_of_values():
    trained, tested = ({Scene.numbered(split, n).appearance for n in range(200)} for split in ("train", "test"))
    assert len(tested - trained) == 20 and all(one.is_held_out for one in tested - trained)
    pairs = [{pair for one in group for pair in itertools.combinations(one, 2)} for group in (trained, APPEARANCES)]
    assert pairs[0] == pairs[1]


@given(numbers, st.sampled_from(APPEARANCES))
def test_a_caption_names_no_other_ground_or_light(seed, appearance):
    caption = appearance.caption(np.random.default_rng(seed)).lower()
    for name in ("ground", "light"):
        others = [way for other in appearance.alternatives(name) for way in WORDINGS[name][getattr(other, name)]]
        assert not any(re.search(rf"\b{way}\b", caption) for way in others)
    assert "  " not in caption and "{" not in caption


@pytest.mark.parametrize("number", range(3))
def test_each_measure_notices_its_own_fault(number):
    shot = Shot(Scene.numbered("val", number), (96, 64), 1)
    judge, appearance = Judge(shot), shot.scene.appearance
    perfect = judge.scores(judge.true)
    assert all(score > 0.95 for score in perfect.values()) and len(perfect) == 6
    for name in WORDINGS:
        scores = judge.scores(shot.finished(appearance.alternatives(name)[0]))
        assert not scores[name]
    assert judge.scores(np.roll(judge.true, 24, axis=2))["iou"] < 0.6 and judge.scores(judge.empty)["iou"] < 0.05
    assert judge.scores(blurred(judge.true, 1.5, 1))["edge_sharpness"] < 0.5
    unshaded = finish(shot.geometry, appearance, np.zeros_like(shot.shadows(next(iter(LIGHTS)))))
    assert abs(judge.scores(unshaded)["shadow_depth"]) < 0.1
    assert colours_in(shot.finished(appearance._replace(colour="purple")), shot) == ["purple"]


def test_the_recipes_give_stills_with_blockouts_and_clips_without(tmp_path):
    for kind in ("pairs", "clips"):
        recipe = f"--config={shipped(f'data_recipes/world/{kind}.yaml')}"
        assert main(["prepare", recipe, f"--output={tmp_path / kind}", "train=3", "val=1", "size=[48,32]"]) == 0
    pairs, clips = (tiny.samples_of(tmp_path / kind)["train"] for kind in ("pairs", "clips"))
    assert {key for key in pairs[0] if "png" in key} == {"real.png", *(f"look.{look}.png" for look in BLOCKOUTS)}
    assert len(clips) == 3
    assert {key for key in clips[0] if "__" not in key} == {"json", "mp4", "txt", "reference.png"}
    scenes = [origin["scene"] for kind in ("pairs", "clips") for origin in tiny.origins(tmp_path / kind)]
    assert len({*scenes, *(Scene.numbered("val", n).name for n in range(2))}) == 10


def test_a_reference_does_not_share_its_clips_horizon():
    def sky_share(scene):
        return (Shot(scene, (24, 16), 1).geometry.surfaces == SKY).mean()

    scenes = [Scene.numbered("train", number) for number in range(100)]
    shares = [(sky_share(scene), sky_share(scene.from_another_camera())) for scene in scenes]
    assert abs(np.corrcoef(shares, rowvar=False)[0, 1]) < 0.7  # both still see where the ground ends
