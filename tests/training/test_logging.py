import io
import time

import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from c2r.cli.main import main
from c2r.data.pairs import PairDataModule
from c2r.evaluation.curves import read_curves
from tests import tiny


@pytest.mark.parametrize(
    ("name", "terms", "panels", "size", "num_frames"),
    [
        ("bridge", ["loss", "features", "rgb", "lpips"], "real | pseudo-coarse | coarse", (144, 64), 1),
        ("adapter", ["loss", "high_noise", "low_noise"], "control | generated | real", (144, 32), 5),
    ],
)
def test_tensorboard_has_the_losses_the_speed_and_previews(trained, name, terms, panels, size, num_frames):
    events = EventAccumulator(str(trained / f"runs/logs/{name}/version_0")).Reload()
    expected = {f"{split}/{term}" for split in ("train", "val") for term in terms}
    assert set(events.Tags()["scalars"]) > expected | {"speed/samples_per_second", "speed/data_wait_seconds"}
    table = read_curves(trained / "runs/logs" / name)["train/loss"]
    assert {event.step + 1: event.value for event in events.Scalars("train/loss")} == pytest.approx(table)
    shown = [Image.open(io.BytesIO(event.encoded_image_string)) for event in events.Images(f"val/{panels}")]
    assert [(image.size, image.n_frames) for image in shown] == [(size, num_frames)] * 2


def test_a_line_averages_the_steps_since_the_last_and_each_expert_only_its_own(trained, tmp_path):
    assert main(tiny.command("fit", "adapter", trained, tmp_path, trainer__log_every_n_steps=4)) == 0
    each, mean = read_curves(trained / "runs/logs/adapter"), read_curves(tmp_path / "logs/adapter")
    assert (list(each["train/high_noise"]), list(each["train/low_noise"])) == ([1, 2, 4], [3])
    for name in ("train/loss", "train/high_noise", "train/low_noise"):
        assert mean[name] == pytest.approx({4: sum(each[name].values()) / len(each[name])}, rel=1e-4)


def test_slow_data_shows_as_waiting(root, tmp_path, monkeypatch):
    decode = PairDataModule.decode
    monkeypatch.setattr(PairDataModule, "decode", lambda *given, **more: time.sleep(0.05) or decode(*given, **more))
    assert main(tiny.command("fit", "decoder", root, tmp_path)) == 0
    curves = read_curves(tmp_path / "logs/decoder")
    assert curves["speed/data_wait_seconds"][3] >= 0.1 and curves["speed/samples_per_second"][3] <= 20


def test_a_config_that_names_no_logger_gets_tensorboard(root, tmp_path):
    assert main(tiny.command("fit", "decoder", root, tmp_path, trainer__logger="null")) == 0
    assert "train/loss" in EventAccumulator(str(tmp_path / "logs/lightning_logs/version_0")).Reload().Tags()["scalars"]
