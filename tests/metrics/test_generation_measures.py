import math

import cv2
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from transformers import CLIPConfig, CLIPModel, ViTConfig, ViTModel

from c2r import metrics
from c2r.metrics import camera
from c2r.metrics.frame_encoder import FrameEncoder
from c2r.metrics.quality import consistency
from c2r.models.encoder import DinoEncoder
from c2r.runtime.tensors import to_tensor
from tests import tiny

SIZE = (320, 192)


def video(frames):
    return to_tensor(np.asarray(frames, np.uint8), torch.device("cpu"))


def pan(speed, start=40, name="astronaut", count=3):
    canvas = tiny.photograph(name, (208, 96))
    return video([canvas[:, start + i * speed :][:, :128] for i in range(count)])


@pytest.mark.hub
def test_dino_displacement_grows_with_a_shift():
    measure = metrics.DinoDisplacement(DinoEncoder.last_block("facebook/dinov2-small", 16))
    same, one, two, other = (measure(v, pan(0)).item() for v in (pan(0), pan(0, 56), pan(0, 72), pan(0, name="coffee")))
    assert same == 0 and 14 < one < 24 < two and other > one  # patches that left the frame match far away


def test_dino_displacement_of_a_known_shift(root, monkeypatch):
    encoder = DinoEncoder.last_block(str(root / "dino"), 16)

    def pixels_of_each_patch(frames):
        return frames.float().unfold(2, 16, 16).unfold(3, 16, 16).movedim(1, 3).flatten(3)

    monkeypatch.setattr(encoder, "control_features", pixels_of_each_patch)
    noise = video(np.random.default_rng(0).integers(0, 256, (2, 96, 128, 3)))
    assert metrics.DinoDisplacement(encoder)(noise.roll((48, 64), (2, 3)), noise) == pytest.approx(80)


@pytest.mark.parametrize(
    ("generated", "control", "expected"), [(2, 2, 1), (0, 2, 0), (-2, 2, -1), (4, 2, 0.8), (0, 0, 1)]
)
def test_flow_agreement(generated, control, expected):
    assert metrics.FlowAgreement()(pan(generated), pan(control)) == pytest.approx(expected, abs=0.03)


def filmed(turn, travel):
    """Nine frames of dots at many depths. Over them the camera turns by so many degrees, and travels this far."""
    rng = np.random.default_rng(0)
    points = np.column_stack([rng.uniform([-0.7, -0.45], [0.7, 0.45], (260, 2)), np.ones(260)])
    points *= rng.uniform(2, 10, (260, 1))
    focal, frames = SIZE[0] / 2 / math.tan(math.radians(30)), np.zeros((9, SIZE[1], SIZE[0], 3), np.uint8)
    for frame, share in zip(frames, np.linspace(0, 1, 9), strict=True):
        seen = Rotation.from_rotvec(np.multiply(turn, share), degrees=True).apply(points - np.multiply(travel, share))
        for x, y in seen[:, :2] / seen[:, 2:] * focal + (np.array(SIZE) - 1) / 2:
            cv2.circle(frame, (round(x * 16), round(y * 16)), 28, (255, 255, 255), -1, cv2.LINE_AA, 4)
    return video(frames)


STILL, RIGHT, YAW = (0, 0, 0), (0.2, 0, 0), (0, 3, 0)


@pytest.mark.parametrize(("turn", "travel"), [(YAW, STILL), (YAW, RIGHT), ((1, 0, 2), (0, 0.1, 0.4)), (STILL, STILL)])
def test_a_known_camera_path_is_recovered(turn, travel):
    [move] = camera.camera_poses(filmed(turn, travel))
    true = Rotation.from_rotvec(turn, degrees=True)
    assert np.degrees((move.rotation * true.inv()).magnitude()) < 0.2
    assert move.direction == pytest.approx(-true.apply(travel) / (np.linalg.norm(travel) or 1), abs=0.1)


@pytest.mark.parametrize(
    ("generated", "rotation", "translation"),
    [((YAW, RIGHT), 0, 0), (((0, -1, 0), (-0.2, 0, 0)), 4, 2), ((YAW, (0, 0.2, 0)), 0, 2**0.5), ((STILL, STILL), 3, 1)],
    ids=["same", "opposite", "upward", "frozen"],
)
def test_camera_errors(generated, rotation, translation):
    pair = filmed(*generated), filmed(YAW, RIGHT)
    assert metrics.CameraRotationError()(*pair) == pytest.approx(rotation, abs=0.3)
    assert metrics.CameraTranslationError()(*pair) == pytest.approx(translation, abs=0.15)


def test_what_cannot_be_recovered_is_undefined_and_left_out_of_the_mean():
    moving, turning = filmed(YAW, RIGHT), filmed(YAW, STILL)
    noise = video(np.random.default_rng(0).integers(0, 256, (9, SIZE[1], SIZE[0], 3)))
    rotation = metrics.CameraRotationError()
    assert rotation(moving * 0, moving).isnan() and rotation(noise, moving).isnan()
    assert metrics.CameraTranslationError()(turning, turning).isnan()
    rotation.update(filmed(STILL, STILL), turning)
    assert rotation.compute() == pytest.approx(3, abs=0.1)


def test_consistency_is_vbenchs_formula():
    features = torch.tensor([[2.0, 0], [3, 4], [-1, 0]])  # cosines: 0.6 and 0.6; then -0.6 and -1, which count as 0
    assert consistency(features) == pytest.approx(0.3)


@pytest.mark.parametrize("kind", ["dinov2", "vit", "clip"])
def test_a_frozen_video_is_most_consistent_and_a_shuffled_one_least(root, tmp_path, kind):
    small = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    if kind == "vit":
        ViTModel(ViTConfig(**small)).save_pretrained(tmp_path)
    elif kind == "clip":
        CLIPModel(CLIPConfig(text_config=small, vision_config=small, projection_dim=8)).save_pretrained(tmp_path)
    encoder = FrameEncoder(str(root / "dino" if kind == "dinov2" else tmp_path))
    first, last = pan(0, count=1).float(), 255 - pan(0, name="coffee", count=1).float()
    fading = torch.cat([torch.lerp(first, last, share) for share in np.linspace(0, 1, 6)]).to(torch.uint8)
    for measure in (metrics.SubjectConsistency(encoder), metrics.BackgroundConsistency(encoder)):
        frozen, smooth, shuffled = (measure(v).item() for v in (pan(0), fading, fading[[0, 5, 1, 4, 2, 3]]))
        assert frozen == pytest.approx(1, abs=1e-5) and frozen > smooth > shuffled


@pytest.mark.parametrize(
    ("answer", "expected"),
    [("85", 85), ("Score: 72.5/100.", 72.5), ("0", 0), ("I give it 40 out of 100", 40), ("100.", 100)]
    + [(text, math.nan) for text in ("", "Very real.", "101", "-5", "from 0 to 100", "8/10")],
)
def test_an_unreadable_answer_is_no_score(answer, expected):
    assert metrics.Realism(lambda frames: answer)(pan(1)).item() == pytest.approx(expected, nan_ok=True)
