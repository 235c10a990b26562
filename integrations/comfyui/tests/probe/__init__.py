"""Nodes that the tests add to ComfyUI: a small text encoder, a recorder, and another package's patch."""

import zlib
from pathlib import Path

import folder_paths
import torch
from comfy.ldm.wan.vae import WanVAE
from comfy.patcher_extension import WrappersMP
from safetensors.torch import save_file

VAE = WanVAE(dim=4, z_dim=16, dim_mult=[1, 2, 4, 4], num_res_blocks=2, temperal_downsample=[False, True, True])
save_file(
    {name: torch.randn(weight.shape) / weight[0].numel() ** 0.5 for name, weight in VAE.state_dict().items()},
    Path(folder_paths.models_dir, "vae", "wan_2.1_vae.safetensors"),
)


class TinyText:
    """ComfyUI builds UMT5 only at its full size of 11 GB."""

    RETURN_TYPES, FUNCTION = ("CLIP",), "load"
    INPUT_TYPES = staticmethod(lambda: {"required": {}})

    def load(self):
        return (self,)

    def tokenize(self, text):
        return zlib.crc32(text.encode())

    def encode_from_tokens_scheduled(self, seed):
        return [[torch.randn(1, 8, 4096, generator=torch.Generator().manual_seed(seed)), {}]]


class Record:
    """Saves what goes into each pass of a Wan, and what comes out."""

    RETURN_TYPES, FUNCTION = ("MODEL",), "patch"
    INPUT_TYPES = staticmethod(lambda: {"required": {"model": ("MODEL",), "folder": ("STRING",)}})

    def patch(self, model, folder):
        def record(run, x, timestep, text, *arguments, **options):
            velocity = run(x, timestep, text, *arguments, **options)
            tensors = {"x": x, "timestep": timestep, "text": text, "velocity": velocity}
            path = Path(folder, f"{len(list(Path(folder).iterdir())):03}.safetensors")
            save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, path)
            return velocity

        model = model.clone()
        model.add_wrapper(WrappersMP.DIFFUSION_MODEL, record)
        return (model,)


class HalveFirstBlock:
    """Takes the first block's one place for a patch, and calls no earlier patch."""

    RETURN_TYPES, FUNCTION = ("MODEL",), "patch"
    INPUT_TYPES = staticmethod(lambda: {"required": {"model": ("MODEL",)}})

    def patch(self, model):
        def halve(inputs, extra):
            return {"img": extra["original_block"](inputs)["img"] / 2}

        model = model.clone()
        model.set_model_patch_replace(halve, "dit", "double_block", 0)
        return (model,)


NODE_CLASS_MAPPINGS = {node.__name__: node for node in (TinyText, Record, HalveFirstBlock)}
