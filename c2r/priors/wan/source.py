"""A diffusers Wan on disk or on the hub: the `PriorSource` protocol."""

import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import diffusers
import torch
from diffusers import WanPipeline
from safetensors import safe_open
from torch import Tensor
from transformers import AutoConfig, AutoModelForTextEncoding, AutoTokenizer

from c2r.errors import UserError
from c2r.exports.format import verify_weights
from c2r.priors.base import ENCODER_FOLDERS, INDEX, PriorSource
from c2r.priors.sampling import Lora, Sampling
from c2r.priors.wan.distillations import DISTILLATIONS
from c2r.priors.wan.empty import PUBLISHED, UMT5_XXL, WanConfigs, empty_expert, empty_wan, vae_class
from c2r.priors.wan.prior import EXPERT_PARTS, WanPrior, wan_shape
from c2r.runtime.blocks import shard
from c2r.runtime.hub import download, remote_tensor
from c2r.runtime.offloading import offload_layers
from c2r.runtime.placement import Placement
from c2r.runtime.pretrained import fingerprint, load_pretrained, loading, require_vocabulary

EXPERT_FILE = "diffusion_pytorch_model.safetensors"
CLIP, TI2V_CLIP = ((832, 480), 81, 16, 512), ((1280, 704), 121, 24, 512)
"""The size, frames, rate and prompt length that the published models run at."""


class WanSource(PriorSource):
    """Weights on the hub are downloaded only when they are needed."""

    pipeline_class: Any = WanPipeline
    prior_class: type[WanPrior] = WanPrior
    fingerprinted: tuple[str, ...] = ("patch_embedding.weight", "proj_out.weight")

    def __init__(self, name: str, folder: Path, use_checksums: bool = True) -> None:
        self.name, self.path, self.use_checksums, self.is_on_hub = name, folder, use_checksums, not Path(name).is_dir()
        self._files: dict[str, dict[str, Path]] = {}
        with loading(name):
            self.index = WanPipeline.load_config(folder)
            self.parts = [part for part in EXPERT_PARTS if self.index.get(part, [None])[0]]
            self.configs = WanConfigs(
                self.config(EXPERT_PARTS[0]),
                len(self.parts),
                self.config("vae"),
                bool(self.index.get("expand_timesteps")),
            )
        if self.configs.expert.get("image_dim"):
            raise UserError(f"{name} needs a CLIP image encoder, as Wan 2.1's I2V models do; give one of Wan 2.2's.")
        self.shape = wan_shape(*self.configs)
        self.boundary = self.index.get("boundary_ratio")
        self.clip = TI2V_CLIP if self.configs.expand_timesteps else CLIP

    def config(self, part: str) -> dict[str, Any]:
        """Read the config of an expert or of the VAE."""
        return json.loads((self.path / part / "config.json").read_bytes())

    @cached_property
    def fingerprint(self) -> str:
        """Hash the layers at each end of each expert."""
        return fingerprint(self._tensor(part, name) for part in self.parts for name in self.fingerprinted)

    def download(self, experts: Sequence[int] | None = None) -> None:
        if self.is_on_hub:
            with loading(self.name):
                download(self.name, [f"{part}/*.safetensors" for part in self._parts_with(experts)], self.path.name)

    def verify(self) -> None:
        for part in self.parts:
            verify_weights(self.path / part, use_checksums=False)

    def load(self, placement: Placement, text_length: int, experts: Sequence[int] | None = None) -> WanPrior:
        """Load each part by its class. `WanPipeline.from_pretrained` would import any module that the index names."""
        self._make_ready(experts)
        text_encoder = load_pretrained(AutoModelForTextEncoding, self.path / "text_encoder", dtype=placement.dtype)
        with loading(self.name):
            tokenizer = AutoTokenizer.from_pretrained(self.path / "tokenizer", trust_remote_code=False)
            scheduler = getattr(diffusers.schedulers, self.index["scheduler"][1]).from_pretrained(
                self.path / "scheduler"
            )
            vae = vae_class(self.config("vae")).from_pretrained(self.path / "vae", use_safetensors=True).float()
            for name in vae.state_dict():  # diffusers only warns of a missing weight
                self._file_of("vae", name)
            parts = {part: self._expert(part, placement) for part in self._parts_with(experts) if part in self.parts}
        require_vocabulary(tokenizer, self.name)
        vae.requires_grad_(False).eval().to(placement.device)
        text_encoder.requires_grad_(False).eval()
        if placement.offload_text_encoder:
            offload_layers(text_encoder, placement.device)
        else:
            placement.put(text_encoder)
        settings = {key: self.index[key] for key in ("boundary_ratio", "expand_timesteps") if key in self.index}
        pipeline = self.pipeline_class(tokenizer, text_encoder, vae, scheduler, **parts, **settings)
        return self.prior_class(pipeline, self.shape, text_length, is_sharded=placement.mesh is not None)

    def empty(self, dtype: torch.dtype) -> WanPrior:
        with loading(self.name):
            text = AutoConfig.from_pretrained(self.path / "text_encoder", trust_remote_code=False)
        return empty_wan(self.configs, text, dtype)

    @classmethod
    def published(cls, name: str, dtype: torch.dtype) -> WanPrior | None:
        return empty_wan(PUBLISHED[name], AutoConfig.for_model(**UMT5_XXL), dtype) if name in PUBLISHED else None

    def distilled(self) -> tuple[Sampling, list[Lora]]:
        for model, sampling, loras in DISTILLATIONS.values() if self.pipeline_class is WanPipeline else ():
            if model.items() <= (self.index | vars(self.shape)).items():
                return replace(sampling), list(loras)
        return super().distilled()

    def copy(
        self, folder: Path, copy_file: Callable[[str, str], Any] = shutil.copyfile, without_experts: bool = False
    ) -> None:
        """Copy the pipeline's files, and nothing else that lies beside them. `without_experts` keeps their configs."""
        self._make_ready([] if without_experts else None)
        folder.mkdir()
        shutil.copyfile(self.path / INDEX, folder / INDEX)
        for part in self.index:
            if part in {child.name for child in self.path.iterdir()}:
                weights = shutil.ignore_patterns("*.safetensors*") if without_experts and part in self.parts else None
                shutil.copytree(self.path / part, folder / part, ignore=weights, copy_function=copy_file)

    def _parts_with(self, experts: Sequence[int] | None) -> list[str]:
        return [*ENCODER_FOLDERS, *(self.parts if experts is None else (self.parts[expert] for expert in experts))]

    def _make_ready(self, experts: Sequence[int] | None) -> None:
        self.download(experts)
        for part in self._parts_with(experts):
            verify_weights(self.path / part, self.use_checksums)

    def _expert(self, part: str, placement: Placement) -> Any:
        """Read each weight straight into its place, so that a rank never holds more than its own shard."""
        expert = empty_expert(self.config(part), placement.dtype)
        if placement.mesh is not None:
            shard(expert, placement.mesh)
        rope = {name: table.to(placement.device) for name, table in expert.rope.named_buffers()}
        expert.to_empty(device=placement.device)
        for name, table in rope.items():  # computed, not stored, so `to_empty` has just wiped them
            setattr(expert.rope, name, table)
        self._fill(part, expert.state_dict(), placement)
        return expert

    def _fill(self, part: str, weights: dict[str, Any], placement: Placement) -> None:
        for name, weight in weights.items():
            with safe_open(self._file_of(part, name), "pt") as file:
                stored = file.get_slice(name)
                if tuple(stored.get_shape()) != tuple(weight.shape):
                    raise UserError(f"{self.path / part} has a {name} of the wrong shape; download it again.")
                first = 0
                if placement.mesh is not None and hasattr(weight, "to_local"):  # rows are dealt as by `torch.chunk`
                    first = placement.mesh.get_local_rank() * -(-len(weight) // placement.mesh.size())
                    weight = weight.to_local()
                if len(weight):
                    weight.copy_(stored[first : first + len(weight)])

    def _tensor(self, part: str, name: str) -> Tensor:
        """Of an expert that has not been downloaded, fetch only this tensor."""
        with loading(self.name):
            if self.is_on_hub:
                index = self.path / part / f"{EXPERT_FILE}.index.json"
                shard_name = json.loads(index.read_bytes())["weight_map"][name] if index.is_file() else EXPERT_FILE
                if not (path := self.path / part / shard_name).is_file():
                    return remote_tensor(self.name, self.path.name, f"{part}/{shard_name}", name)
            else:
                path = self._file_of(part, name)
            with safe_open(path, "pt") as file:
                return file.get_tensor(name)

    def _file_of(self, part: str, name: str) -> Path:
        if part not in self._files:
            self._files[part] = {}
            for path in self._weight_files(part):
                with safe_open(path, "pt") as file:
                    self._files[part] |= dict.fromkeys(file.keys(), path)
        if name not in self._files[part]:
            raise UserError(f"{self.path / part} lacks {name} in its safetensors files; download it again.")
        return self._files[part][name]

    def _weight_files(self, part: str) -> list[Path]:
        """Leave out variants, such as `….fp16.safetensors`."""
        return sorted(path for path in (self.path / part).glob("*.safetensors") if path.name.count(".") == 1)
