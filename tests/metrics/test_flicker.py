import functools

import numpy as np
import pytest
import torch
import torch.distributed as dist
from hypothesis import given
from hypothesis import strategies as st
from torchvision.models.optical_flow import Raft_Large_Weights, raft_large

from c2r.metrics import BoundaryDice, MotionError, PerceptualFlicker, SmoothedFlicker
from c2r.metrics import perceptual as perceptual_module
from c2r.metrics.base import Clip
from c2r.metrics.flow import RaftFlow, dis_flow
from c2r.metrics.frechet import Moments, frechet_distance
from c2r.metrics.perceptual import Perceptual
from c2r.runtime.tensors import to_tensor, to_unit
from tests import processes, tiny

SIZE = (64, 48)


def video(frames):
    return to_tensor(np.asarray(frames, np.uint8), torch.device("cpu"))


def pan(speed, name="astronaut"):
    """The same picture at any speed, moving left."""
    canvas = tiny.photograph(name, (SIZE[0] + 16, SIZE[1]))
    return video([canvas[:, i * speed : i * speed + SIZE[0]] for i in range(4)])


def grey(*levels):
    return video([np.full((48, 64, 3), level) for level in levels])


def bars(*places_of_frames):
    """White bars, 8 pixels wide, from top to bottom."""
    frames = np.zeros((len(places_of_frames), 48, 64, 3))
    for frame, places in zip(frames, places_of_frames, strict=True):
        for left in places:
            frame[:, left : left + 8] = 255
    return video(frames)


def all_four(vgg):
    return [PerceptualFlicker(Perceptual(str(vgg))), SmoothedFlicker(), MotionError(), BoundaryDice()]


@pytest.fixture(scope="module")
def metrics(root):
    return all_four(root / "vgg")


def scores(metrics, pseudo, real):
    return [metric(pseudo, real).item() for metric in metrics]


def test_a_video_is_as_steady_as_itself(metrics):
    *exact, dice = scores(metrics, pan(2), pan(2))
    assert exact == [1, 1, 0] and dice > 0.95


@pytest.mark.parametrize("still", [pan(0), grey(90, 90, 90)], ids=["textured", "blank"])
def test_a_still_video_scores_as_steady(metrics, still):
    assert scores(metrics, still, still) == [1, 1, 0, 1]


def test_flicker_on_a_still_video_is_large_and_finite_and_a_constant_one_wins(metrics):
    assert all(10 < score < np.inf for score in scores(metrics[:2], grey(20, 200, 20), grey(90, 90, 90)))
    assert all(score < 0.1 for score in scores(metrics[:2], grey(90, 90, 90, 90), pan(3)))


@pytest.mark.parametrize("pixels_per_pass", [1, 3 * 64 * 48, 2**20])
def test_perceptual_flicker_is_the_ratio_of_stock_lpips(metrics, monkeypatch, pixels_per_pass):
    monkeypatch.setattr(perceptual_module, "PIXELS_PER_PASS", pixels_per_pass)
    stock = [metrics[0].perceptual(to_unit(v[:-1]), to_unit(v[1:])) for v in (pan(4), pan(1))]
    torch.testing.assert_close(metrics[0].perceptual.consecutive(to_unit(pan(4))), stock[0], rtol=0.02, atol=0)
    assert metrics[0](pan(4), pan(1)) == pytest.approx(float(stock[0].mean() / stock[1].mean()), rel=0.02)


@given(st.integers(1, 100), st.integers(1, 100))
def test_smoothed_flicker_is_the_ratio_of_changes_in_brightness(pseudo, real):
    score = SmoothedFlicker()(grey(100, 100 + pseudo, 100), grey(100, 100 - real, 100))
    assert score == pytest.approx(pseudo / real, rel=1e-4)


def test_smoothed_flicker_ignores_grain():
    grain = np.indices((48, 64, 1)).sum(0) % 2 * 40 - 20
    frames = [np.full((48, 64, 3), 100) + grain, np.full((48, 64, 3), 110) - grain]
    assert SmoothedFlicker()(video(frames), grey(100, 110)) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("pseudo", "real"), [(0, 2), (3, 1), (4, 1)])
def test_motion_error_is_the_difference_in_speed(pseudo, real):
    assert MotionError()(pan(pseudo), pan(real)) == pytest.approx(abs(pseudo - real), abs=0.15)


def test_motion_error_is_a_length_not_a_sum_of_sides():
    def flow(frames):
        return torch.tensor([3.0, 4.0]).expand(1, 48, 64, 2) * frames.max()

    assert MotionError(flow)(grey(1, 1), grey(0, 0)) == 5


@pytest.mark.parametrize(
    ("second", "expected"),
    [([7, 37], 1), ([8, 38], 1), ([10, 40], 0), ([7, 50], 0.5), ([7], 2 / 3), ([], 0)],
    ids=["follows", "within tolerance", "stays behind", "one of two", "one vanishes", "all vanish"],
)
def test_boundary_dice_counts_edges_that_follow_the_real_motion(second, expected):
    assert BoundaryDice()(bars([10, 40], second), pan(3)[:2]) == pytest.approx(expected, abs=0.04)


def test_an_edge_that_enters_the_frame_is_not_held_against_it():
    def flow(frames):
        return torch.tensor([12.0, 0.0]).expand(1, 48, 64, 2)

    assert BoundaryDice(flow)(bars([30], [18, 54]), grey(0, 0)) == 1


def test_work_on_a_shared_clip_is_done_once():
    calls = []

    def flow(frames):
        calls.append(frames)
        return dis_flow(frames)

    real = Clip(pan(1))
    for speed in (0, 2):
        scores([MotionError(flow), BoundaryDice(flow)], pan(speed), real)
    assert len(calls) == 3


def test_unlike_videos_are_refused():
    for pseudo in (pan(1)[:3], pan(1)[:1], to_unit(pan(1))):
        with pytest.raises(ValueError, match="A video is"):
            MotionError().update(pseudo, pan(1))


def test_raft_gives_flow_in_the_videos_own_pixels_and_direction(monkeypatch):
    monkeypatch.setattr(Raft_Large_Weights, "get_state_dict", lambda *_, **__: raft_large().state_dict())
    flow = RaftFlow()
    assert flow(pan(1)[:2]).shape == (1, 48, 64, 2)
    flow.network = lambda first, second: [None, (first - second)[:, :2] * 64]  # the last of its iterations counts
    assert flow(grey(0, 255))[0, 0, 0].tolist() == [64, 48]


def score_share(vgg, store, rank, num_ranks):
    if num_ranks > 1:
        dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=num_ranks)
    metrics = all_four(vgg)
    for speed in [0, 2, 4][rank::num_ranks]:
        for metric in metrics:
            metric.update(pan(speed), pan(1))
    return [metric.compute().item() for metric in metrics]


def test_two_processes_with_unequal_shares_agree_with_one(root, tmp_path):
    share = functools.partial(score_share, root / "vgg", tmp_path / "store")
    with processes.FORKSERVER.Pool(2) as pool:
        results = pool.starmap_async(share, [(0, 2), (1, 2)], chunksize=1).get(120)
    assert results[0] == results[1] == pytest.approx(share(0, 1), rel=1e-4)


def test_frechet_distance_of_a_shifted_and_scaled_set_however_it_is_split():
    points = torch.randn(500, 6, generator=torch.Generator().manual_seed(0))
    points -= points.mean(0)
    moved = Moments() + Moments.of(3 * points[:123] + 2) + Moments.of(3 * points[123:] + 2)
    expected = 6 * 2**2 + (3 - 1) ** 2 * points.var(0, correction=0).sum().item()
    assert frechet_distance(Moments.of(points), moved) == pytest.approx(expected, rel=1e-5)
    assert frechet_distance(moved, moved) == pytest.approx(0, abs=1e-6)
