import numpy as np
import pytest
import torch
from PIL import Image

from c2r import C2RPipeline
from c2r.errors import UserError
from c2r.models.control import ControlScale
from tests import clips, tiny

VIDEO = tiny.panning_video(0, 5)


@pytest.fixture(scope="module")
def pipeline(trained):
    return C2RPipeline.from_pretrained(trained / "model", device="cpu")


def made(pipeline, video=VIDEO, **options):
    return pipeline(video, "a room", num_inference_steps=4, **options).frames


def test_no_strength_and_a_black_mask_are_exactly_plain_wan(pipeline):
    prior = pipeline.model.prior
    prior.pipeline.scheduler = prior.scheduler.from_config(prior.scheduler.config, flow_shift=3.0)  # as for 4 steps
    wan = prior.pipeline(
        prompt_embeds=prior.encode_text(["a room"]),
        width=48,
        height=32,
        num_frames=5,
        num_inference_steps=4,
        guidance_scale=1.0,
        generator=torch.Generator().manual_seed(4321),
    ).frames[0]
    plain = np.rint(wan * 255)
    assert np.array_equal(made(pipeline, strength=0), plain) and np.array_equal(made(pipeline, mask=VIDEO * 0), plain)
    distances = [np.abs(made(pipeline, strength=strength) - plain).mean() for strength in (0.01, 0.5, 1)]
    assert distances[0] < distances[1] / 10 and distances[1] < distances[2]


def test_a_white_mask_changes_nothing_and_a_grey_one_is_a_strength(pipeline, tmp_path):
    for level in (255, 51):
        Image.new("L", (100, 70), level).save(tmp_path / "mask.png")
        masked, weakened = made(pipeline, mask=tmp_path / "mask.png"), made(pipeline, strength=level / 255)
        assert np.abs(masked.astype(int) - weakened).max() <= 1


def embeddings(pipeline, **options):
    """How far the adapters move each token, at each step."""
    moves, hooks = [], []
    for expert in pipeline.model.prior.experts.values():
        layer = expert.patch_embedding

        def note(_, arguments, layer=layer):
            own = layer._conv_forward(inputs[-1], layer.weight, layer.bias)[0]
            moves.append((arguments[0][0].T.view_as(own) - own).abs().sum(0))

        hooks += [layer.register_forward_pre_hook(lambda _, x: inputs.append(x[0]))]
        hooks += [expert.blocks[0].register_forward_pre_hook(note)]
    inputs = []
    made(pipeline, **options)
    for hook in hooks:
        hook.remove()
    return torch.stack(moves) > 0


@pytest.mark.parametrize(("steps", "expected"), [((0, 0.5), [1, 1, 0, 0]), ((0.25, 1), [0, 1, 1, 1])])
def test_control_applies_to_its_range_of_steps(pipeline, steps, expected):
    assert embeddings(pipeline, control_range=steps).flatten(1).any(1).tolist() == expected


def test_a_moving_mask_applies_where_and_when_it_is_white(pipeline):
    mask = np.zeros_like(VIDEO)
    mask[0, :, :24] = mask[1:, 16:] = 255
    moved = embeddings(pipeline, mask=mask)[0]
    assert moved[0, :, :3].all() and not moved[0, :, 3:].any() and moved[1, 2:].all() and not moved[1, :2].any()


def test_a_mask_is_averaged_over_the_frames_of_each_latent():
    mask = torch.tensor([1.0, 0, 0, 0, 1, 1, 1, 1, 0]).view(1, 9, 1, 1, 1).expand(-1, -1, -1, 4, 4)
    assert ControlScale(2, mask=mask).weights((3, 1, 1)).flatten().tolist() == [2, 0.5, 1.5]


def test_a_mask_of_another_length_is_refused_with_both_counts(pipeline, tmp_path):
    video, mask = (clips.write(tmp_path / f"{count}.mp4", clips.numbered(count), 16) for count in (9, 5))
    with pytest.raises(UserError, match=r"5\.mp4 has 5 frames .*9\.mp4 has 9 "):
        pipeline.lazily(video, "", mask=mask)
    faster = clips.write(tmp_path / "faster.mp4", clips.numbered(18), 32)
    assert len(made(pipeline, video, mask=faster, every_frame=True)) == 9


@pytest.mark.parametrize(
    "options", [{"strength": -1}, {"strength": np.nan}, {"control_range": (0, 30)}, {"fps": 0}, {"seed": 2**64}]
)
def test_senseless_options_are_refused(pipeline, options):
    with pytest.raises(UserError, match="give"):
        pipeline.lazily(VIDEO, "", **options)


def test_progress_rises_to_one_and_can_cancel(pipeline):
    shares = []
    made(pipeline, tiny.panning_video(0, 12), on_progress=shares.append)
    assert len(shares) == 16 and shares == sorted(shares) and shares[0] < 0.1 and shares[-1] == 1
    before = made(pipeline)
    with pytest.raises(ZeroDivisionError):
        made(pipeline, on_progress=lambda share: share / 0)
    assert np.array_equal(made(pipeline), before)
