"""Tiny footage and tiny random models of the real classes, built without a download."""

import json

import numpy as np
import skimage.data
import torch
from diffusers import AutoencoderKLWan, UniPCMultistepScheduler, WanPipeline, WanTransformer3DModel
from diffusers.models.autoencoders.autoencoder_rae import RAEDecoder
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers
from torchvision.models.vgg import cfgs, make_layers
from transformers import (
    Dinov2Config,
    Dinov2Model,
    DINOv3ViTConfig,
    DINOv3ViTModel,
    PreTrainedTokenizerFast,
    UMT5Config,
    UMT5EncoderModel,
)

from c2r.data.shards import KINDS, ShardReader, read_index, write_index, write_tar
from c2r.exports.model import save_model
from c2r.files import shipped
from c2r.media.frames import crop, resize
from c2r.media.writer import write_video
from c2r.models.adapters import Adapters, AdapterWidths
from c2r.models.controlled import ClipShape, ControlledModel
from c2r.models.encoder import DinoEncoder, EncoderSpec
from c2r.priors.base import PriorShape, open_prior
from c2r.priors.sampling import Sampling
from c2r.runtime.placement import Placement

SIZE = (48, 32)
NUM_FRAMES = 5
TEXT_LENGTH = 16
SCENES = ["red", "green", "blue", "grey", "pink"]
SPLITS = {"val": ["grey"], "test": ["pink"]}


def panning_video(seed, num_frames, size=SIZE):
    """Smooth random colours that slide one pixel a frame."""
    blobs = np.random.default_rng(seed).integers(0, 256, (4, 8, 3), dtype=np.uint8)
    canvas = resize(blobs, (size[0] + num_frames, size[1]))
    return np.stack([canvas[:, i : i + size[0]] for i in range(num_frames)])


def photograph(name, size=(160, 96)):
    return crop(getattr(skimage.data, name)()[..., :3], size)


def filmed(name, num_frames, size=(96, 54), speed=1):
    """A pan across one of scikit-image's photographs."""
    canvas = photograph(name, (size[0] + speed * num_frames, size[1]))
    return np.stack([canvas[:, i * speed : i * speed + size[0]] for i in range(num_frames)])


def write_footage(folder, num_frames=20):
    for seed, scene in enumerate(SCENES):
        write_video(folder / f"{scene}.mp4", panning_video(seed, num_frames), 16)
    (folder / "metadata.csv").write_text("file_name,caption\n" + "".join(f"{s}.mp4,a {s} room\n" for s in SCENES))


def write_shards(folder, splits, per_shard=1000, **settings):
    """Write each split's list of samples as they are."""
    folder.mkdir(parents=True)
    shards = []
    for split, samples in splits.items():
        for number, first in enumerate(range(0, len(samples), per_shard)):
            name = f"{split}-{number:06d}.tar"
            entry = write_tar(folder / name, samples[first : first + per_shard], name.removesuffix(".tar"))
            shards.append({"file": name, "split": split, **entry})
    write_index(folder, shards, {split: {split} for split in splits}, settings)
    return folder


def samples_of(folder):
    index = read_index(folder, *KINDS)
    return {split: list(ShardReader(folder, index, split)) for split in index["scenes"]}


def repack(source, folder, per_shard):
    """Copy shards into tars of so many samples."""
    index = read_index(source, *KINDS)
    settings = {key: index[key] for key in ("kind", "size", "fps", "num_frames", "looks") if key in index}
    return write_shards(folder, samples_of(source), per_shard, **settings)


def prepare(recipe, source, output, *settings):
    """The command line that runs a shipped recipe at a tiny size, with no scene held out."""
    paths = ["--config", shipped(f"data_recipes/{recipe}.yaml"), "--input", source, "--output", output]
    return ["prepare", *map(str, paths), "size=[48,32]", "val=0", "test=0", *settings]


def origins(folder):
    return [json.loads(sample["json"]) for samples in samples_of(folder).values() for sample in samples]


def damage(folder, split, number):
    """Flip one bit, well inside a sample."""
    shard, within = ShardReader(folder, read_index(folder, "clips", "pairs"), split)._locate(number)
    content = bytearray((folder / shard["file"]).read_bytes())
    content[sum(shard["offsets"][within : within + 2]) // 2] ^= 1
    (folder / shard["file"]).write_bytes(content)


def write_dino(folder):
    config = Dinov2Config(hidden_size=32, num_hidden_layers=4, num_attention_heads=2, patch_size=14, image_size=56)
    Dinov2Model(config).save_pretrained(folder)


def write_dinov3(folder):
    """As deep as DINOv3-L, so that the published decoders' blocks exist, with a final norm that is not neutral."""
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "num_hidden_layers": 24}
    dino = DINOv3ViTModel(DINOv3ViTConfig(**sizes, num_register_tokens=4, initializer_range=0.1))
    torch.nn.init.normal_(dino.norm.weight)
    dino.save_pretrained(folder)


def write_rae(folder, **sizes):
    """Write a decoder as RAEv2 publishes it: a pickled state dict with its own names, and its position table."""
    small = {
        "hidden_size": 32,
        "decoder_hidden_size": 32,
        "decoder_num_hidden_layers": 2,
        "decoder_intermediate_size": 32,
    }
    stock = RAEDecoder(**small | sizes).eval()
    torch.nn.init.normal_(stock.trainable_cls_token)
    weights = {"decoder_pos_embed": stock.decoder_pos_embed}
    for name, tensor in stock.state_dict().items():
        for ours, theirs in {"to_q": "attention.query", "to_k": "attention.key", "to_v": "attention.value"}.items():
            name = name.replace(ours, theirs)
        weights[name.replace("to_out.0", "output.dense")] = tensor
    path = folder / "stage1/general/dinov3l-k7/decoder.pt"
    path.parent.mkdir(parents=True)
    torch.save(weights, path)
    return stock


def write_vgg(folder):
    trunk = make_layers(cfgs["D"])
    for parameter in trunk.parameters():
        torch.nn.init.kaiming_normal_(parameter) if parameter.ndim == 4 else torch.nn.init.zeros_(parameter)
    folder.mkdir()
    save_file({f"features.{k}": v for k, v in trunk.state_dict().items()}, folder / "model.safetensors")


def text_models():
    words = ["<pad>", "<unk>", "a", "room", *SCENES]
    backend = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "<unk>"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    config = UMT5Config(vocab_size=len(words), d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="<pad>", unk_token="<unk>")
    return tokenizer, UMT5EncoderModel(config)


def write_wan(folder, num_experts=2, num_layers=3):
    """Wan as it is published, with its own VAE class, only small."""
    vae = AutoencoderKLWan(
        base_dim=4,
        z_dim=4,
        dim_mult=[1, 1, 1, 1],
        num_res_blocks=1,
        latents_mean=[0.3, -0.2, 0.1, 0.0],
        latents_std=[0.5, 2.0, 1.5, 0.25],
    )
    sizes = {"num_attention_heads": 2, "attention_head_dim": 24, "in_channels": 4, "out_channels": 4}
    experts = [
        WanTransformer3DModel(**sizes, text_dim=16, freq_dim=16, ffn_dim=32, num_layers=num_layers)
        for _ in range(num_experts)
    ]
    scheduler = UniPCMultistepScheduler(prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=3.0)
    boundary = 0.875 if num_experts == 2 else None
    WanPipeline(*text_models(), vae, scheduler, *experts, boundary_ratio=boundary).save_pretrained(folder)


def load_prior(folder, dtype=torch.float32):
    return open_prior(str(folder)).load(Placement(torch.device("cpu"), dtype), TEXT_LENGTH)


def write_random_model(folder, wan, dino, num_reinjections=0, stills=None, **options):
    """Export a model whose adapters are random, so that every input shows in the result."""
    torch.manual_seed(0)
    prior, encoder = load_prior(wan), DinoEncoder(EncoderSpec(str(dino), [0], 16))
    adapters = Adapters(prior.experts, encoder.dim, prior.shape, AdapterWidths(8, 8), num_reinjections, stills=stills)
    for name, weight in adapters.named_parameters():
        if name.endswith(("out.weight", "kinds")):
            torch.nn.init.normal_(weight, std=0.3)
    model = ControlledModel(encoder, prior, adapters, ClipShape(SIZE, 9, 16), Sampling(1, 1.0))
    save_model(folder, model, open_prior(str(wan)), {}, **options)
    return folder


def shape(width):
    """Wan's token grid, for adapters of this width."""
    return PriorShape(
        1, 1, width, width, 16, 4, frames_per_latent=4, pixels_per_latent=8, patch_size=2, size_multiple=16
    )


def model_options(name, root, is_mini=True):
    """What points a shipped config at the tiny models under `root`."""
    if not is_mini:
        small = {"model.optimization.warmup_steps": 1}
        common = {"data.num_workers": 0, "data.global_batch_size": 4}
        options = {
            "decoder": {"model.encoder.name": root / "dinov3", "model.width": 16, "model.depth": 1},
            "bridge": small
            | {
                "model.decoder.encoder": root / "dinov3",
                "model.decoder.source": root / "rae",
                "model.loss.vgg": root / "vgg",
                "model.head_width": 32,
            },
            "adapter": small
            | {
                "model.prior": root / "wan",
                "model.bridge": root / "paper-bridge",
                "model.widths": '{"control": 32, "fusion": 32}',
                "model.text_length": TEXT_LENGTH,
                "model.sampling.num_inference_steps": 4,
                "model.sampling.size": list(SIZE),
                "data.num_frames": NUM_FRAMES,
            },
        }
        return options[name] | common
    options = {
        "decoder": {"model.encoder.name": root / "dino", "model.width": 16},
        "bridge": {
            "model.decoder": root / "decoder",
            "model.loss.vgg": root / "vgg",
            "model.head_width": 32,
            "model.num_colours": 16,
        },
        "prior": {"model.text_encoder": root / "t5", "model.num_heads": 2, "model.ffn_dim": 32},
        "adapter": {
            "model.prior": root / "prior",
            "model.bridge": root / "bridge",
            "model.widths": '{"control": 32, "fusion": 32}',
        },
    }
    return options[name]


def mini_settings(names, root, **more):
    """The sections of a demo's or an experiment's settings that make these kinds of model tiny."""
    left_to_the_run, settings = ("model.decoder", "model.prior", "model.bridge", "model.num_colours"), {}
    for name in names:
        options = {key: str(value) for key, value in model_options(name, root).items() if key not in left_to_the_run}
        settings[name] = options | {"data.batch_size": 2, **more}
    if "prior" in settings:
        settings["prior"] |= {"model.text_layers": 1, "model.codec.num_clips": 4, "model.codec.vgg": str(root / "vgg")}
    return settings


def command(verb, name, root, output, scale="mini", overlays=(), **overrides):
    """The command line that runs a shipped config on tiny shards. In `overrides`, write `__` for a dot."""
    options = {
        **model_options(name, root, scale == "mini"),
        "model.export_dir": output / "export",
        "data.path": root / ("pairs" if name in ("decoder", "bridge") else "clips"),
        "data.size": list(SIZE),
        "data.batch_size": 2,
        "trainer.max_steps": 4,
        "trainer.val_check_interval": 2,
        "trainer.limit_val_batches": 1,
        "trainer.log_every_n_steps": 1,
        "trainer.default_root_dir": output / "logs",
        **{key.replace("__", "."): value for key, value in overrides.items()},
    }
    if scale == "predecessor":
        options |= {"model.bridge": None, "model.encoder.name": root / "dinov3", "model.num_reinjections": 2}
    configs = [f"--config={shipped(f'configs/{path}.yaml')}" for path in (f"{name}/{scale}", *overlays)]
    return [verb, *configs, *(f"--{key}={value}" for key, value in options.items() if value is not None)]
