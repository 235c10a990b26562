"""The published models at their true widths with random weights, laid out as they are downloaded."""

import numpy as np
import torch
from diffusers import (
    AutoencoderKLWan,
    UniPCMultistepScheduler,
    WanImageToVideoPipeline,
    WanPipeline,
    WanTransformer3DModel,
)
from transformers import AutoConfig, AutoModel, AutoModelForTextEncoding

from c2r import R2CBridge
from c2r.data.samples import pack_clip, pack_pair
from c2r.exports.bridge import save_bridge
from c2r.files import shipped
from c2r.models.bridge import Coarsener
from c2r.models.rae import PublishedDecoder
from c2r.planning import published
from c2r.prepare.editors.filters import LOOKS
from c2r.priors.wan.empty import PUBLISHED, UMT5_XXL
from c2r.priors.wan.prior import EXPERT_PARTS
from c2r.runtime.precision import best_device
from c2r.training.bridge import BridgeLoss
from tests import tiny

PRIORS = {
    "paper": "Wan-AI/Wan2.2-T2V-A14B-Diffusers",
    "single-gpu": "Wan-AI/Wan2.1-T2V-1.3B-Diffusers",
    "ti2v-5b": "Wan-AI/Wan2.2-TI2V-5B-Diffusers",
    "i2v-a14b": "Wan-AI/Wan2.2-I2V-A14B-Diffusers",
}


def write_wan(folder, scale, text_encoder, vae=None, **expert):
    """Write the prior of a shipped config, with these changes to the settings of its VAE and its experts."""
    configs, is_image_to_video = PUBLISHED[PRIORS[scale]], scale == "i2v-a14b"
    expert, vae = configs.expert | expert, configs.vae | (vae or {})
    experts = {name: WanTransformer3DModel(**expert).bfloat16() for name in EXPERT_PARTS[: configs.num_experts]}
    scheduler = UniPCMultistepScheduler(prediction_type="flow_prediction", use_flow_sigmas=True)
    parts = (tiny.text_models()[0], text_encoder, AutoencoderKLWan(**vae), scheduler)
    boundary = None if len(experts) == 1 else 0.9 if is_image_to_video else 0.875
    kind = WanImageToVideoPipeline if is_image_to_video else WanPipeline
    kind(*parts, **experts, boundary_ratio=boundary, expand_timesteps=configs.expand_timesteps).save_pretrained(folder)


def write(root, size, num_frames, depth=None):
    """Write models and shards. With `depth`, all but DINOv3 are cut to so many blocks.

    Wan's experts are always written with one block or `depth`: whole, they would take 57 GB.
    """
    torch.manual_seed(0)
    rae = published.RAE_DECODER
    sizes = {"decoder_hidden_size": rae["width"], "decoder_intermediate_size": rae["mlp_width"]}
    tiny.write_rae(root / "rae", hidden_size=rae["dim"], decoder_num_hidden_layers=depth or rae["depth"], **sizes)
    tiny.write_vgg(root / "vgg")
    with best_device():
        dino = AutoConfig.for_model(**published.TRANSFORMERS[PublishedDecoder.encoder], layerscale_value=0.1)
        AutoModel.from_config(dino).save_pretrained(root / "dinov3")
        text = AutoConfig.for_model(**UMT5_XXL | ({"num_layers": depth, "vocab_size": 16} if depth else {}))
        text_encoder = AutoModelForTextEncoding.from_config(text, dtype=torch.bfloat16)
        for scale in PRIORS:
            write_wan(root / scale, scale, text_encoder, num_layers=depth or 1)

    decoder = PublishedDecoder(source=str(root / "rae"), encoder=str(root / "dinov3"))
    module = R2CBridge(decoder, list(LOOKS), 2048, loss=BridgeLoss(lpips=0))
    save_bridge(Coarsener(module.bridge, module.decoder, size), root / "bridge")

    frames = tiny.panning_video(0, num_frames, size)
    clip = pack_clip(frames, 16, "", crf=16, scene="one")
    pair = pack_pair(frames[0], {look: np.flip(frames[0], 2) // 32 * 32 for look in LOOKS})
    # Each has its own caption, so that the text encoder has to run.
    clips = [clip | {"txt": b"a room " * (number + 1)} for number in range(24)]
    shape = {"size": size, "fps": 16, "num_frames": num_frames}
    tiny.write_shards(root / "clips", {"train": clips, "val": clips[:1]}, kind="clips", **shape)
    tiny.write_shards(root / "pairs", {"train": [pair] * 24, "val": [pair]}, kind="pairs", size=size, looks=list(LOOKS))


def command(verb, config, root, output, *more):
    """Run a shipped config, such as `adapter/paper`, on what `write` made. `more` are overlays and options."""
    kind, scale = config.split("/")
    options = {
        "decoder": {"model.encoder.name": root / "dinov3"},
        "bridge": {
            "model.decoder.encoder": root / "dinov3",
            "model.decoder.source": root / "rae",
            "model.loss.vgg": root / "vgg",
        },
        "adapter": {"model.prior": root / scale, "model.bridge": root / "bridge"},
    }[kind] | {
        "data.path": root / ("clips" if kind == "adapter" else "pairs"),
        "data.global_batch_size": "null",
        "model.export_dir": output / "export",
        "trainer.default_root_dir": output / "logs",
        "trainer.log_every_n_steps": 1,
    }
    configs = [f"--config={shipped(f'configs/{name}.yaml')}" for name in (config, *more) if name[0] != "-"]
    return [verb, *configs, *(f"--{key}={value}" for key, value in options.items()), *(x for x in more if x[0] == "-")]
