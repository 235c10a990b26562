import io
import json
import shutil
import signal
import time

import pytest
import torch
from lightning.pytorch.loggers import Logger
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from c2r.cli.main import main
from c2r.data.pairs import PairDataModule
from c2r.data.shards import read_index
from c2r.evaluation.reports.curves import read_curves
from c2r.files import write_json
from c2r.priors.wan.prior import WanPrior
from c2r.training.decoder import DecoderRecipe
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


class ListLogger(Logger):
    name, version, calls = "list", 0, []

    def log_hyperparams(self, params):
        self.calls.append(("hyperparameters", params))

    def log_metrics(self, metrics, step=None):
        self.calls.extend(metrics.items())

    def log_image(self, key, images, step):
        self.calls.append((key, Image.open(images[0]).size))


class SavingRecipe(DecoderRecipe):
    def __init__(self, notes: str = "", hub_token: str = "", **options):
        super().__init__(**options)
        self.save_hyperparameters("notes", "hub_token")


@pytest.mark.parametrize("logger", [f"{__name__}.ListLogger", "lightning.pytorch.loggers.CSVLogger"])
def test_any_logger_works_alone_and_gets_no_secret(root, tmp_path, capsys, logger):
    is_csv = "CSV" in logger
    spec = {
        "class_path": logger,
        "init_args": {"save_dir": str(tmp_path / "logs"), "name": "decoder"} if is_csv else {},
    }
    options = {"model": f"{__name__}.SavingRecipe", "trainer__logger": json.dumps(spec), "model__export_dir": "null"}
    options |= {"model__notes": "https://me:hunter2@example.org/a", "model__hub_token": "hunter2"}
    for steps in (1, 2):
        assert main(tiny.command("fit", "decoder", root, tmp_path, trainer__max_steps=steps, **options)) == 0
    assert "after step 1" in capsys.readouterr().err
    run = tmp_path / "logs/decoder/version_1"
    assert (run / "config.yaml").is_file() and Image.open(run / "previews/step-000002.png").size == (96, 64)
    logged = (run / "hparams.yaml").read_text() + (run / "metrics.csv").read_text() if is_csv else str(ListLogger.calls)
    assert all(text in logged for text in ("example.org", "max_steps", "train/loss", "val/loss"))
    assert "hunter2" not in logged + str(torch.load(run / "last.ckpt")["hyper_parameters"])
    assert is_csv or ("val/coarse | decoded", (96, 64)) in ListLogger.calls


def test_a_run_without_validation_scenes_says_so(root, tmp_path, capsys):
    shards, index = shutil.copytree(root / "pairs", tmp_path / "pairs"), read_index(root / "pairs", "pairs")
    write_json(shards / "index.json", index | {"shards": [s for s in index["shards"] if s["split"] != "val"]})
    assert main(tiny.command("fit", "decoder", root, tmp_path, data__path=shards, trainer__max_steps=1)) == 0
    assert capsys.readouterr().err.count("has no validation scenes") == 1


def test_a_preview_has_the_sampling_size(trained, tmp_path):
    options = {"model__sampling__size": [32, 32], "trainer__max_steps": 2}
    assert main(tiny.command("fit", "adapter", trained, tmp_path, **options)) == 0
    [event] = (
        EventAccumulator(str(tmp_path / "logs/adapter/version_0")).Reload().Images("val/control | generated | real")
    )
    assert (event.width, event.height) == (3 * 32, 32)


def test_a_signal_during_a_preview_finds_a_checkpoint_and_stops_the_sampling(trained, tmp_path, monkeypatch):
    checkpoints = []

    def warned(self, *arguments, sample=WanPrior.sample, **options):
        checkpoints.extend(tmp_path.rglob("last.ckpt"))
        signal.raise_signal(signal.SIGUSR1)
        sample(self, *arguments, **options)
        pytest.fail("sampling went on")

    monkeypatch.setattr(WanPrior, "sample", warned)
    with pytest.raises(SystemExit, match=str(128 + signal.SIGUSR1)):
        main(tiny.command("fit", "adapter", trained, tmp_path, checkpoint__every_seconds=9999))
    assert len(checkpoints) == 1


def test_a_config_that_names_no_logger_gets_tensorboard(root, tmp_path):
    assert main(tiny.command("fit", "decoder", root, tmp_path, trainer__logger="null")) == 0
    assert "train/loss" in EventAccumulator(str(tmp_path / "logs/lightning_logs/version_0")).Reload().Tags()["scalars"]
