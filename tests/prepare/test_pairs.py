"""Pairs from folders, from depth and from diffusers pipelines, and sets whose samples lack looks."""

import itertools
import json

import cv2
import numpy as np
import pytest
import skimage.data
import torch
import transformers
from diffusers import AutoencoderKL, DDIMScheduler, StableDiffusionInstructPix2PixPipeline, UNet2DConditionModel

from c2r.cli.main import main
from c2r.data.pairs import PairDataModule
from c2r.data.shards import read_index
from c2r.files import shipped
from c2r.media.frames import decode_png, encode_png
from c2r.media.writer import write_video
from c2r.prepare.editors.alignment import measure
from c2r.prepare.editors.facets import FacetedLook, facets
from c2r.prepare.editors.filters import LOOKS
from c2r.prepare.looks.catalogue import FACETED_LOOKS
from c2r.prepare.looks.depth_maps import read_disparity
from tests import tiny

SIZE = "size=[320,180]"


def save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_png(image))


def by_scene(folder):
    return {json.loads(sample["json"])["scene"]: sample for sample in tiny.samples_of(folder)["train"]}


@pytest.fixture(scope="module")
def own_pairs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    photos = {name: tiny.photograph(name, (320, 180)) for name in ("astronaut", "chelsea", "coffee", "rocket")}
    for name, photo in photos.items():
        save(folder / f"in/Real/{name}.png", photo)
    flat = {name: LOOKS["flat-coarse"](photo) for name, photo in photos.items()}
    save(folder / "in/My Engine/ASTRONAUT.PNG", np.roll(flat["astronaut"], 6, axis=1))
    save(folder / "in/My Engine/chelsea.png", flat["chelsea"])
    save(folder / "in/My Engine/coffee.png", flat["rocket"])
    save(folder / "in/My Engine/rocket.png", flat["rocket"][:, :200])
    for name in ("chelsea", "coffee"):
        save(folder / f"in/toon/{name}.png", LOOKS["outlined-coarse"](photos[name]))
    assert main(tiny.prepare("pairs-folder", folder / "in", folder / "out", SIZE)) == 0
    return folder / "out"


def test_own_pairs_are_matched_by_name_mended_or_rejected(own_pairs):
    samples = by_scene(own_pairs)
    looks = {name: sorted(key.split(".")[1] for key in sample if "look" in key) for name, sample in samples.items()}
    assert looks == {"astronaut": ["my-engine"], "chelsea": ["my-engine", "toon"], "coffee": ["toon"]}
    assert measure(*(decode_png(samples["astronaut"][key]) for key in ("real.png", "look.my-engine.png"))).shift == (
        0,
        0,
    )
    skipped = {"missing twins": 2, "misaligned twins (other content)": 1, "twins of another aspect": 1}
    assert read_index(own_pairs, "pairs")["skipped"] == skipped
    assert (own_pairs / "kept.png").is_file() and (own_pairs / "rejected.png").is_file()


def test_a_loader_draws_only_looks_that_a_sample_has(own_pairs):
    for looks, count in ((None, 3), (["toon"], 2)):
        module = PairDataModule(own_pairs, (64, 36), 30, looks)
        batch = next(iter(module.train_dataloader()))
        assert len(module.examples("train")) == len(batch.real.unique(dim=0)) == count
        assert set(batch.look) == set(module.looks) and not batch.num_skipped.any()


def test_videos_pair_frame_by_frame_and_only_at_equal_length(tmp_path):
    for name, length in {"same": 48, "short": 20}.items():
        video = tiny.panning_video(length, 48)
        write_video(tmp_path / f"in/real/{name}.mp4", video, 16, crf=4)
        write_video(tmp_path / f"in/inverse/{name}.mkv", 255 - video[:length], 16, crf=4)
    assert main(tiny.prepare("pairs-folder", tmp_path / "in", tmp_path / "out", "fps=1", "alignment=null")) == 0
    samples = tiny.samples_of(tmp_path / "out")["train"]
    assert [origin["scene"] for origin in tiny.origins(tmp_path / "out")] == ["same"] * 3
    for sample in samples:
        assert (
            np.abs(255 - decode_png(sample["look.inverse.png"]).astype(int) - decode_png(sample["real.png"])).mean() < 2
        )
    assert "lasts 1.25 s, not 3.00 s" in (tmp_path / "out/skipped.txt").read_text()


def test_merged_sets_train_one_bridge(own_pairs, trained, tmp_path, refused):
    merge = ["prepare", f"--config={shipped('data_recipes/pairs-merge.yaml')}", f"--output={tmp_path / 'all'}"]
    assert main(tiny.prepare("pairs-filters", trained / "footage", tmp_path / "other")) == 0
    assert "in two splits" in refused(*merge, f"inputs=[{trained / 'pairs'}, {tmp_path / 'other'}]")
    assert main([*merge, f"inputs=[{own_pairs}, {trained / 'pairs'}]"]) == 0
    counts = [
        len(PairDataModule(tmp_path / "all", tiny.SIZE, 1, [look]).examples("train"))
        for look in ("toon", "flat-coarse")
    ]
    assert counts == [2, 15]
    options = {"data__path": tmp_path / "all", "model__looks": "[toon, flat-coarse]"}
    assert main(tiny.command("fit", "bridge", trained, tmp_path, **options)) == 0


@pytest.fixture(scope="module")
def motorcycle(tmp_path_factory):
    """A folder with scikit-image's stereo motorcycle and its true disparity, which has holes."""
    folder, (image, _, disparity) = tmp_path_factory.mktemp("motorcycle"), skimage.data.stereo_motorcycle()
    save(folder / "bike.png", image)
    np.save(folder / "bike.depth.npy", disparity)
    return folder


def test_facets_follow_the_true_disparity_more_closely_at_the_finer_level(motorcycle):
    disparity, errors = read_disparity(motorcycle / "bike.depth.npy", "disparity"), []
    y, x = (np.indices(disparity.shape) - (np.array(disparity.shape)[:, None, None] - 1) / 2) / (0.9 * 741)
    for num_vertices in (look.num_vertices for look in FACETED_LOOKS.values()):
        labels, planes = facets(disparity, num_vertices)
        assert 1.5 * num_vertices < len(planes) < 2 * num_vertices
        errors.append(np.abs((planes[labels] * np.dstack([x, y, np.ones_like(x)])).sum(-1) - disparity).mean())
    assert errors[0] < errors[1] < 0.25 * np.abs(disparity - disparity.mean()).mean()


def test_a_floor_is_lit_more_than_a_wall_and_texture_is_gone():
    rows = np.linspace(-1, 1, 90, dtype=np.float32)[:, None].repeat(160, 1)
    noise = np.random.default_rng(0).integers(60, 200, (90, 160, 3), dtype=np.uint8)
    image = FacetedLook(50, 0)(noise, np.maximum(rows, 0.2)).astype(float)
    wall, floor = image[:45], image[65:]
    assert np.median(floor) > np.median(wall) + 5 and max(wall.std(), floor.std()) < 0.25 * noise.std()


def test_depth_as_16_bit_millimetres_gives_the_render_that_disparity_does(motorcycle, tmp_path):
    disparity = np.load(motorcycle / "bike.depth.npy")
    save(tmp_path / "in/bike.png", decode_png((motorcycle / "bike.png").read_bytes()))
    save(tmp_path / "in/cat.png", tiny.photograph("chelsea"))
    cv2.imwrite(str(tmp_path / "in/bike_depth.png"), (400_000 / disparity).round().astype(np.uint16))
    assert main(tiny.prepare("pairs-geometry", motorcycle, tmp_path / "a", SIZE, "depth_files=disparity")) == 0
    assert main(tiny.prepare("pairs-geometry", tmp_path / "in", tmp_path / "b", SIZE, "depth_model=null")) == 0
    [first], [second] = (tiny.samples_of(tmp_path / name)["train"] for name in "ab")
    for look in FACETED_LOOKS:
        assert (
            np.abs(decode_png(first[f"look.{look}.png"]).astype(int) - decode_png(second[f"look.{look}.png"])).mean()
            < 12
        )
    assert read_index(tmp_path / "b", "pairs")["skipped"] == {"twins with no depth": 2}


def test_a_depth_model_serves_stills_that_have_no_file(root, tmp_path):
    torch.manual_seed(0)
    backbone = transformers.Dinov2Config.from_pretrained(
        root / "dino", out_indices=[1, 2, 3, 4], reshape_hidden_states=False
    )
    sizes = {"reassemble_hidden_size": 32, "neck_hidden_sizes": [8] * 4, "fusion_hidden_size": 8, "head_hidden_size": 8}
    config = transformers.DepthAnythingConfig(backbone_config=backbone, initializer_range=0.3, **sizes)
    transformers.DepthAnythingForDepthEstimation(config).save_pretrained(tmp_path / "depth")
    transformers.DPTImageProcessor(size={"height": 56, "width": 56}).save_pretrained(tmp_path / "depth")
    settings = [f"depth_model={tmp_path / 'depth'}", "looks=[faceted-coarser]", "max_samples=2"]
    assert main(tiny.prepare("pairs-geometry", root / "footage", tmp_path / "out", *settings)) == 0
    twins = [decode_png(sample["look.faceted-coarser.png"]) for sample in tiny.samples_of(tmp_path / "out")["train"]]
    assert [(twin.shape, twin.std() > 3) for twin in twins] == [((32, 48, 3), True)] * 2


@pytest.fixture(scope="module")
def editor(tmp_path_factory):
    """A tiny InstructPix2Pix, which takes neither a size nor references."""
    folder = tmp_path_factory.mktemp("editor")
    torch.manual_seed(0)
    small = {"block_out_channels": (8,), "norm_num_groups": 4, "layers_per_block": 1}
    blocks = {"down_block_types": ("CrossAttnDownBlock2D",), "up_block_types": ("CrossAttnUpBlock2D",)}
    unet = UNet2DConditionModel(in_channels=8, cross_attention_dim=8, attention_head_dim=2, **small, **blocks)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    text, tokenizer = (
        transformers.CLIPTextModel(transformers.CLIPTextConfig(vocab_size=16, **sizes)),
        tiny.text_models()[0],
    )
    tokenizer.model_max_length = 77
    parts = (AutoencoderKL(**small), text, tokenizer, unet, DDIMScheduler(), None, None)
    StableDiffusionInstructPix2PixPipeline(*parts, requires_safety_checker=False).save_pretrained(folder)
    return [f"model={folder}", "num_pixels=512", "max_samples=2", "options={num_inference_steps: 2}"]


def test_a_diffusers_pipeline_draws_each_look_the_same_every_time(editor, root, tmp_path):
    for name, workers in {"a": 1, "b": 3}.items():
        assert (
            main(
                tiny.prepare(
                    "pairs-diffusers",
                    root / "footage",
                    tmp_path / name,
                    *editor,
                    "alignment=null",
                    f"workers={workers}",
                )
            )
            == 0
        )
    first, again = (tiny.samples_of(tmp_path / name)["train"] for name in "ab")
    twins = [content for name, content in itertools.chain(*map(dict.items, first)) if name.startswith("look.")]
    assert first == again and len(set(twins)) == 8 and decode_png(twins[0]).shape == (32, 48, 3)


def test_what_a_pipeline_cannot_do_is_named(editor, root, tmp_path, refused):
    arguments = tiny.prepare("pairs-diffusers", root / "footage", tmp_path / "out", *editor)
    assert "takes no `stepz`" in refused(*arguments, "options={stepz: 2}")
    assert "takes no `image`" in refused(*arguments, f"model={root / 'wan'}")
    style = ["styles.mine.prompt=a room", f"styles.mine.references=[{root / 'footage/red.mp4'}]"]
    assert "may not take `references`" in refused(*arguments, *style)
    assert "cannot name a look" in refused(*arguments, "styles={My Look: {prompt: a}}")
