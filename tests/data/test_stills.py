"""Where a clip's reference and keyframes come from."""

import itertools
import json

import numpy as np
import pytest
import torch

from c2r.data.clips import ClipDataModule
from c2r.data.samples import pack_clip
from c2r.data.stills import disguise
from c2r.media.frames import encode_png
from tests import tiny

STEP = 12


def flat(*numbers):
    """Frames whose level tells their number."""
    return np.stack([np.full((*tiny.SIZE[::-1], 3), STEP * number, np.uint8) for number in numbers])


def numbers_of(frames):
    return (frames.float().mean((-1, -2, -3)) / STEP).round().int().tolist()


def write(folder, scenes, length=5, **more):
    """Cut one count of frames into clips."""
    clips = [
        pack_clip(flat(*range(n * length, (n + 1) * length)), 16, "", 10, scene=scene) | more
        for n, scene in enumerate(scenes)
    ]
    shape = {"kind": "clips", "size": tiny.SIZE, "fps": 16, "num_frames": length}
    return tiny.write_shards(folder / "clips", {"train": clips}, 2, **shape)


def stream(shards, count):
    """Yield the numbers of each clip's frames, and of its reference if it has one."""
    data = ClipDataModule(shards, tiny.SIZE, 5, 1)
    data.add_stills()
    examples = data.examples("train")
    for clip in (data.on_after_batch_transfer(examples[position], 0) for position in range(count)):
        stills = clip.stills
        assert torch.equal(stills.keyframes[0], clip.video[0, stills.keyframe_numbers[0]])
        assert stills.keyframe_numbers[0, :2].tolist() == [0, 4]
        yield numbers_of(clip.video[0]), numbers_of(stills.reference[0]) if stills.has_reference else None


@pytest.mark.parametrize("length", [6, 9])
def test_a_longer_stored_clip_gives_its_end_that_is_furthest_outside(tmp_path, length):
    clips = list(stream(write(tmp_path, "a", length), 24))
    assert {reference for _, reference in clips} == {0, length - 1}
    assert all(reference not in frames for frames, reference in clips)


def test_a_neighbour_of_the_same_scene_gives_its_far_end(tmp_path):
    references = {frames[0]: reference for frames, reference in stream(write(tmp_path, "aaab"), 4)}
    assert references == {0: 9, 5: 0, 10: 5, 15: None}


def test_a_damaged_neighbour_costs_no_sound_clip(tmp_path):
    tiny.damage(shards := write(tmp_path, "aaa"), "train", 0)
    assert {frames[0]: reference for frames, reference in stream(shards, 3)} == {5: 14, 10: 5}


def test_a_stored_reference_comes_first(tmp_path):
    shards = write(tmp_path, "aa", 6, **{"reference.png": encode_png(flat(20)[0])})
    assert [reference for _, reference in stream(shards, 2)] == [20, 20]


def test_prepare_keeps_the_clips_of_a_scene_side_by_side_and_apart_in_time(root):
    origins = [json.loads(sample["json"]) for sample in tiny.samples_of(root / "clips")["train"]]
    runs = [[o["start"] for o in run] for _, run in itertools.groupby(origins, lambda origin: origin["scene"])]
    assert len(runs) == len({origin["scene"] for origin in origins}) > 1
    assert all(np.diff(starts).min() >= tiny.NUM_FRAMES / 16 - 1e-3 for starts in runs)


def test_a_reference_is_cropped_anywhere_and_mirrored_half_the_time():
    ramp = torch.arange(100, dtype=torch.uint8).expand(3, 20, -1)
    ends = torch.stack([disguise(ramp, seed)[0, 0, [0, -1]] for seed in range(100)]).int()
    spans = ends[:, 1] - ends[:, 0]
    assert 35 < (spans < 0).sum() < 65 and 68 <= spans.abs().min() < 75 and len(ends.amin(1).unique()) > 15
