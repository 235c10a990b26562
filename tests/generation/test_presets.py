import dataclasses

import numpy as np
import pytest

from c2r import C2RPipeline
from c2r.priors.sampling import Sampling
from tests import tiny


@pytest.fixture(scope="module")
def model(trained):
    return C2RPipeline.from_pretrained(trained / "model", device="cpu").model


def timesteps(model, own, preset=None, **options):
    C2RPipeline(dataclasses.replace(model, sampling=own), preset)(tiny.panning_video(0, 1), "", **options)
    return model.prior.pipeline.scheduler.timesteps.numpy()


@pytest.mark.parametrize("shift", [None, 5.0, 12.0])
@pytest.mark.parametrize(("preset", "steps"), [("fast", None), (None, 10)])
def test_few_steps_end_at_little_noise(model, shift, preset, steps):
    times = timesteps(model, Sampling(50, 1.0, shift=shift), preset, num_inference_steps=steps)
    assert len(times) == (steps or 12) and -np.diff([*times, 0]).min() < 255 and (times >= 875).sum() >= 3


@pytest.mark.parametrize(
    ("own", "options", "last"),
    [
        (Sampling(50, 1.0, shift=12.0), {"num_inference_steps": 40}, 244),  # Wan's own
        (Sampling(4, 1.0, shift=14.0), {}, 824),  # the demo's
        (Sampling(4, 1.0, shift=14.0), {"num_inference_steps": 12}, 562),
        (Sampling(50, 1.0, shift=12.0), {"num_inference_steps": 4, "shift": 5.0}, 625),
    ],
)
def test_a_schedule_that_was_chosen_is_kept(model, own, options, last):
    assert timesteps(model, own, **options)[-1] == pytest.approx(last, abs=2)
