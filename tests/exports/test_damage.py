"""Damaged, incomplete and foreign weights are refused, and sound ones are not."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from c2r.errors import UserError
from c2r.exports.bridge import load_bridge
from c2r.exports.format import read_export, read_weights, write_export
from c2r.exports.hub import push_export
from c2r.exports.merge_experts import combine
from c2r.exports.model import ModelExport
from c2r.models.adapters import Adapters, AdapterWidths
from c2r.models.encoder import DinoEncoder, EncoderSpec
from c2r.priors.sampling import EXPERT_NAMES
from c2r.runtime.placement import Placement
from c2r.runtime.tensors import to_uint8
from tests import tiny

PRIOR_FILES = [
    "text_encoder/model.safetensors",
    "vae/diffusion_pytorch_model.safetensors",
    "transformer_2/diffusion_pytorch_model.safetensors",
]


def load(folder, *arguments):
    if folder.name == "bridge":
        return load_bridge(folder)
    export = ModelExport(folder, *arguments or [None])
    return export.networks(), export.prior.load(Placement(torch.device("cpu")), 16)


def zero(path, start, end=1.0):
    """Zero the tensors' bytes between two shares of their length."""
    content = bytearray(path.read_bytes())
    header = 8 + int.from_bytes(content[:8], "little")
    first, last = (header + int(share * (len(content) - header)) // 4 * 4 for share in (start, end))
    content[first:last] = bytes(last - first)
    path.write_bytes(content)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 8 * 4] ^= 1
    path.write_bytes(content)


def without_checksums(folder):
    for path in folder.rglob("c2r.json"):
        manifest = {key: value for key, value in json.loads(path.read_bytes()).items() if key != "crc32"}
        path.write_text(json.dumps(manifest | {"format_version": 4}))
    return folder


@pytest.mark.parametrize(
    ("kind", "file"),
    [
        ("model", "weights.safetensors"),
        *(("model", f"prior/{file}") for file in PRIOR_FILES),
        ("bridge", "weights.safetensors"),
        ("bridge", "decoder/weights.safetensors"),
    ],
)
def test_one_wrong_bit_stops_loading_and_pushing(trained, tmp_path, hub, kind, file):
    folder = shutil.copytree(trained / kind, tmp_path / kind)
    flip_a_bit(folder / file)
    for use in (load, lambda folder: push_export(folder, "me/mini")):
        with pytest.raises(UserError, match=f"{file} is damaged"):
            use(folder)
    assert not hub.files


def test_combining_does_not_give_damage_a_new_checksum(trained, tmp_path):
    manifest = read_export(trained / "model", "model")
    settings = {key: value for key, value in manifest.items() if key not in ("format_version", "kind")}
    for number, expert in enumerate(EXPERT_NAMES):
        weights = {name: t for name, t in read_weights(trained / "model").items() if name[0] == str(number)}
        with write_export(tmp_path / expert, "model", weights, **settings | {"expert": expert}) as partial:
            shutil.copytree(trained / "model/prior", partial / "prior")
    flip_a_bit(tmp_path / "high_noise/prior" / PRIOR_FILES[0])
    with pytest.raises(UserError, match="checksum differs"):
        combine(tmp_path / "high_noise", tmp_path / "low_noise", tmp_path / "both")
    assert not (tmp_path / "both").exists()


def test_the_mini_prior_has_checksums(trained, tmp_path):
    flip_a_bit(shutil.copytree(trained / "prior", tmp_path / "prior") / PRIOR_FILES[1])
    with pytest.raises(UserError, match="checksum differs"):
        tiny.load_prior(tmp_path / "prior")


@pytest.mark.parametrize(
    ("kind", "file", "span"),
    [
        ("model", "weights.safetensors", [0.25]),
        ("model", "weights.safetensors", [0.95]),
        ("model", f"prior/{PRIOR_FILES[0]}", [0.25]),
        ("model", f"prior/{PRIOR_FILES[2]}", [0.25]),
        ("bridge", "weights.safetensors", [0.05, 0.4]),
        ("bridge", "decoder/weights.safetensors", [0.4, 0.6]),
    ],
)
def test_zeros_are_noticed_in_exports_without_checksums(trained, tmp_path, kind, file, span):
    folder = without_checksums(shutil.copytree(trained / kind, tmp_path / kind))
    zero(folder / file, *span)
    with pytest.raises(UserError, match=f"{file} is damaged"):
        load(folder)


def test_untrained_adapters_are_sound_but_nan_is_neither_read_nor_written(tmp_path):
    weights = Adapters([0], 1024, tiny.shape(64), AdapterWidths(64, 64)).state_dict()
    with write_export(tmp_path / "old", "model", weights, widths={}, sampling={}):
        pass
    torch.testing.assert_close(read_weights(without_checksums(tmp_path / "old")), weights)
    weights["0.fusion.norm.bias"][3] = torch.nan
    save_file(weights, tmp_path / "old/weights.safetensors")
    with pytest.raises(UserError, match=r"0\.fusion\.norm\.bias is zeroed or not finite"):
        read_weights(tmp_path / "old")
    with pytest.raises(UserError, match="is not finite"), write_export(tmp_path / "new", "model", weights):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_pixels_that_are_not_finite_never_become_a_picture(value):
    with pytest.raises(UserError, match="not finite"):
        to_uint8(torch.tensor([0.5, value]))


def drop_a_tensor(path):
    save_file({name: t.clone() for name, t in sorted(load_file(path).items())[1:]}, path, {"format": "pt"})


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        (PRIOR_FILES[0], drop_a_tensor, "text_encoder lacks encoder.block.0"),
        (PRIOR_FILES[1], drop_a_tensor, "vae lacks decoder.conv_in.bias"),
        (PRIOR_FILES[1], lambda path: zero(path, 0.25), "is damaged"),
        (PRIOR_FILES[0], lambda path: path.unlink(), "Cannot load .*text_encoder"),
        ("text_encoder/config.json", lambda path: path.unlink(), "text_encoder has no config.json"),
        ("tokenizer/tokenizer.json", lambda path: path.unlink(), "wan"),
    ],
)
def test_a_prior_with_an_incomplete_part_is_refused(root, tmp_path, file, damage, message):
    damage(shutil.copytree(root / "wan", tmp_path / "wan") / file)
    with pytest.raises(UserError, match=message):
        tiny.load_prior(tmp_path / "wan")


def test_a_t5_tokenizer_without_its_vocabulary_is_refused(root, tmp_path):
    folder = shutil.copytree(root / "wan", tmp_path / "wan", ignore=shutil.ignore_patterns("tokenizer.json"))
    (folder / "tokenizer/tokenizer_config.json").write_text('{"tokenizer_class": "T5Tokenizer"}')
    with pytest.raises(UserError, match="lacks its tokenizer's vocabulary"):
        tiny.load_prior(folder)


def test_a_zeroed_dino_is_refused(root, tmp_path):
    zero(shutil.copytree(root / "dino", tmp_path / "dino") / "model.safetensors", 0.25)
    with pytest.raises(UserError, match="dino is damaged"):
        DinoEncoder(EncoderSpec(str(tmp_path / "dino"), [3], 8))


def test_another_prior_needs_the_override_and_the_same_shapes(trained, tmp_path):
    path = shutil.copytree(trained / "prior", tmp_path / "tuned") / PRIOR_FILES[2]
    save_file(tuned := {name: 1.1 * t for name, t in load_file(path).items()}, path)
    with pytest.raises(UserError, match="add --allow-other-prior"):
        load(trained / "model", str(tmp_path / "tuned"))
    _, prior = load(trained / "model", str(tmp_path / "tuned"), True)
    assert torch.equal(prior.experts[1].proj_out.weight, tuned["proj_out.weight"])
    with pytest.raises(UserError, match="does not fit its shapes"):
        load(trained / "model", str(trained / "wan"), True)
