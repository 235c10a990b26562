"""VACE, TI2V-5B and I2V-A14B beside diffusers' own pipelines: frames in, frames out, on small random models.

Both sides run the same networks, so small ones show c2r's own cost at its largest.
"""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from diffusers import (
    AutoencoderKLWan,
    UniPCMultistepScheduler,
    WanImageToVideoPipeline,
    WanPipeline,
    WanTransformer3DModel,
    WanVACEPipeline,
    WanVACETransformer3DModel,
)
from PIL import Image
from transformers import ByT5Tokenizer, UMT5Config, UMT5EncoderModel

from benchmarks.speed.race import Race, require
from c2r import C2RPipeline
from c2r.generation.methods.standalone import StandaloneModel
from c2r.media.frames import Frames, resize
from c2r.priors.sampling import Sampling
from c2r.priors.standalone import StandaloneSettings
from c2r.priors.stills import Stills
from c2r.priors.wan.prior import WanPrior, wan_shape
from c2r.priors.wan.vace import VacePrior
from c2r.runtime.tensors import to_frames, to_tensor, to_uint8

SIZE, NUM_FRAMES, TEXT_LENGTH, ROUNDS = (128, 64), 17, 64, 9
PROMPT, SAMPLING = "a living room", Sampling(8, 5.0, "blurry")
EXPERT = {"num_attention_heads": 2, "attention_head_dim": 48, "text_dim": 64, "ffn_dim": 256, "num_layers": 4}
TI2V_VAE = {"is_residual": True, "in_channels": 12, "out_channels": 12, "patch_size": 2, "scale_factor_spatial": 16}


def stock_vace(_scratch: Path, _demo: Path) -> Race:
    """All of `C2RPipeline`, with the frames themselves as the control."""
    parts, video = _parts(), _video()
    stock = WanVACEPipeline(**parts, transformer=WanVACETransformer3DModel(**EXPERT, vace_layers=[0, 2]).eval())
    own = WanVACEPipeline(**copy.deepcopy(stock.components))
    prior = VacePrior(own, wan_shape(own.transformer.config, 1, own.vae.config), TEXT_LENGTH)
    settings = StandaloneSettings("vace", SAMPLING, SIZE, NUM_FRAMES, 16, TEXT_LENGTH, control="rgb")
    pipeline = C2RPipeline(StandaloneModel(prior, settings, SAMPLING, depth_model=""))
    return _race(
        lambda: pipeline(video, PROMPT, seed=0).frames, lambda: _run(stock, video=list(map(Image.fromarray, video)))
    )


def stock_ti2v(_scratch: Path, _demo: Path) -> Race:
    """The prior alone, from a first frame. `control_overhead` times what adapters add."""
    return _image_to_video(_parts(**TI2V_VAE), [16], expand_timesteps=True)


def stock_i2v(_scratch: Path, _demo: Path) -> Race:
    """Likewise, with two experts."""
    return _image_to_video(_parts(), [36, 36], boundary_ratio=0.9)


def _image_to_video(parts: dict[str, Any], in_channels: list[int], **settings: Any) -> Race:
    experts = [WanTransformer3DModel(**EXPERT, in_channels=channels).eval() for channels in in_channels]
    parts |= dict(zip(("transformer", "transformer_2"), experts, strict=False))
    stock, own = WanImageToVideoPipeline(**parts, **settings), WanPipeline(**copy.deepcopy(parts), **settings)
    shape = wan_shape(experts[0].config, len(experts), own.vae.config, own.config.expand_timesteps)
    prior, first = WanPrior(own, shape, TEXT_LENGTH), _video()[0]

    def ours() -> Frames:
        image, generator = to_tensor(first, prior.device), torch.Generator().manual_seed(0)
        start = image[None, None] if shape.known_frames == ("first",) else None
        with prior.with_known_frames(Stills.of([[(0, image)]], 1, image), NUM_FRAMES):
            video = prior.sample(prior.encode_text([PROMPT]), SIZE, NUM_FRAMES, SAMPLING, generator, start)
        return to_frames(to_uint8(video[0]))

    return _race(ours, lambda: _run(stock, image=Image.fromarray(first)))


def _parts(**vae: Any) -> dict[str, Any]:
    torch.manual_seed(0)
    text = UMT5Config(vocab_size=384, d_model=EXPERT["text_dim"], d_kv=16, d_ff=64, num_layers=1, num_heads=2)
    return {
        "tokenizer": ByT5Tokenizer(),
        "text_encoder": UMT5EncoderModel(text).eval(),
        "vae": AutoencoderKLWan(base_dim=4, num_res_blocks=1, **vae).eval(),
        "scheduler": UniPCMultistepScheduler(prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=3.0),
    }


def _video() -> Frames:
    """Smooth colours that slide one pixel a frame."""
    canvas = resize(np.random.default_rng(0).integers(0, 256, (4, 8, 3), np.uint8), (SIZE[0] + NUM_FRAMES, SIZE[1]))
    return np.stack([canvas[:, number : number + SIZE[0]] for number in range(NUM_FRAMES)])


def _run(pipeline: Any, **inputs: Any) -> Frames:
    pipeline.set_progress_bar_config(disable=True)
    video = pipeline(
        **inputs,
        prompt=PROMPT,
        negative_prompt=SAMPLING.negative_prompt,
        width=SIZE[0],
        height=SIZE[1],
        num_frames=NUM_FRAMES,
        num_inference_steps=SAMPLING.num_inference_steps,
        guidance_scale=SAMPLING.guidance_scale,
        generator=torch.Generator().manual_seed(0),
        max_sequence_length=TEXT_LENGTH,
        output_type="pt",
    ).frames[0]
    return to_frames(to_uint8(video))


def _race(ours: Callable[[], Frames], baseline: Callable[[], Frames]) -> Race:
    def agree(frames: Frames, expected: Frames) -> str:
        apart = np.abs(frames.astype(int) - expected).max()
        return require(apart <= 1 and frames.std() > 1, f"the videos differ by {apart}/255")

    return Race(ours, baseline, agree, ROUNDS)
