"""Real steps on a GPU, at the published models' widths with random weights. Nothing is downloaded."""

import gc
import math

import pytest
import torch
from safetensors.torch import load_file

from c2r import C2RPipeline
from c2r.cli.main import main
from c2r.evaluation.reports.curves import read_curves
from c2r.generation.load_options import estimate_memory
from c2r.priors.base import open_prior
from c2r.runtime.memory import OFFLOADS
from c2r.runtime.precision import best_device
from tests import processes, tiny, true_size

pytestmark = pytest.mark.gpu
SHORT = [
    "--data.size=[416,240]",
    "--data.batch_size=1",
    "--trainer.max_steps=3",
    "--trainer.val_check_interval=3",
    "--model.optimization.warmup_steps=1",
]
CLIPS = ["--data.num_frames=9", "--model.sampling.num_inference_steps=4", "--model.sampling.size=[416,240]"]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("true-widths")
    true_size.write(folder, (416, 240), 9, depth=2)
    return folder


def fit(config, models, output, *more, run=main):
    kind = config.partition("/")[0]
    run(true_size.command("fit", config, models, output, *SHORT, *(CLIPS if kind == "adapter" else []), *more))
    curves = read_curves(output / "logs" / kind)
    assert all(
        0 < value < math.inf for name in ("optimizer/gradient_norm", "val/loss") for value in curves[name].values()
    )
    assert {t.dtype for t in load_file(output / "export/weights.safetensors").values() if t.numel()} == {torch.float32}
    return curves


def assert_alike(first, second):
    for name in ("train/loss", "val/loss", "optimizer/gradient_norm"):
        assert first[name] == pytest.approx(second[name], rel=0.03)


def test_a_decoder_for_dinov3_learns(models, tmp_path):
    assert len(fit("decoder/dinov3", models, tmp_path)["train/loss"]) == 3


@pytest.mark.parametrize("config", ["bridge/paper", "adapter/paper"])
def test_compiled_and_sharded_steps_agree_with_plain_ones(models, tmp_path, config):
    """FSDP runs here on NCCL, with the one rank that there is sure to be."""
    plain = fit(config, models, tmp_path / "plain", "--model.runtime.activation_checkpointing=false")
    lean = [
        "cluster/fsdp",
        "--trainer.devices=1",
        "--model.runtime.offload_activations=true",
        "--model.runtime.compile=true",
    ]
    assert_alike(fit(config, models, tmp_path / "lean", *lean, run=processes.run), plain)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_fsdp_on_two_gpus_agrees_with_one(models, tmp_path):
    batch = "--data.global_batch_size=2"
    sharded = fit(
        "adapter/paper", models, tmp_path / "two", "cluster/fsdp", "--trainer.devices=2", batch, run=processes.run
    )
    assert_alike(sharded, fit("adapter/paper", models, tmp_path / "one", "--trainer.devices=1", batch))


def test_the_text_encoder_stays_off_the_card_and_the_export_generates(models, tmp_path):
    offloaded = fit("adapter/single-gpu", models, tmp_path)
    resident = fit("adapter/single-gpu", models, tmp_path / "on", "--model.runtime.offload_text_encoder=false")
    assert_alike(offloaded, resident)
    pipeline = C2RPipeline.from_pretrained(tmp_path / "export")
    assert pipeline.model.prior.device.type == best_device().type
    assert pipeline(tiny.panning_video(0, 12, (416, 240)), "a room").frames.shape == (12, 240, 416, 3)


@pytest.mark.parametrize(
    "stack",
    [
        ["adapter/ti2v-5b"],
        ["adapter/i2v-a14b"],
        ["adapter/ti2v-5b", "overlays/stills"],
        ["adapter/paper", "overlays/stills"],
    ],
    ids=" ".join,
)
def test_models_that_take_stills_train_and_follow_a_first_frame(models, tmp_path, stack):
    size = ["--data.size=[416,224]", "--model.sampling.size=[416,224]"]  # the 5B's tokens are 32 pixels wide
    fit(stack[0], models, tmp_path, *stack[1:], *size)
    pipeline, video = C2RPipeline.from_pretrained(tmp_path / "export"), tiny.panning_video(0, 17, (416, 224))
    first, second = (pipeline(video, "a room", keyframes={0: image}).frames for image in (video[0], 255 - video[0]))
    assert first.shape == video.shape and (first[1:] != second[1:]).any()


def test_check_finds_the_untrained_model_equal_to_wan(models, tmp_path):
    assert main(true_size.command("check", "adapter/paper", models, tmp_path, *SHORT, *CLIPS, "--min-psnr=0")) == 0


def test_every_offload_generates_the_same_video_within_its_estimate(models, tmp_path):
    fit("adapter/paper", models, tmp_path)
    video, made = tiny.panning_video(0, 12, (416, 240)), {}
    for offload in OFFLOADS:
        gc.collect()
        before = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        pipeline = C2RPipeline.from_pretrained(tmp_path / "export", offload=offload)
        made[offload] = pipeline(video, "a room", mask=video, strength=0.9).frames.astype(int)
        networks = (pipeline.model.encoder, pipeline.model.adapters)
        others = sum(p.nbytes for network in networks for p in network.parameters())
        estimate = estimate_memory(
            open_prior(str(models / "paper")).empty(torch.bfloat16), (416, 240), 9, False, others
        )
        assert torch.cuda.max_memory_allocated() - before < estimate.peak(offload, False)
        del pipeline, networks
    assert all(abs(frames - made["none"]).mean() < 1 for frames in made.values())
    small = C2RPipeline.from_pretrained(tmp_path / "export", offload="blocks", fp8=True)
    assert abs(small(video, "a room", mask=video, strength=0.9).frames - made["none"]).mean() < 10
