"""A diffusers Wan on disk: what can be known of it without loading it, and how its parts are loaded."""

import json
import math
import shutil
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from accelerate import init_empty_weights
from diffusers import WanPipeline, WanTransformer3DModel
from safetensors import safe_open
from torch import Tensor
from transformers import AutoModelForTextEncoding

import c2r.models.codec  # noqa: F401  (diffusers loads a custom class only if its module is imported)
from c2r.errors import UserError
from c2r.models.blocks import shard
from c2r.models.exports import MANIFEST, verify_weights
from c2r.models.hub import download, remote_tensor
from c2r.models.offloading import offload_layers
from c2r.models.placement import Placement
from c2r.models.pretrained import fingerprint, load_pretrained, loading, require_vocabulary

EXPERT_PARTS = ("transformer", "transformer_2")
EXPERT_NAMES = ("high_noise", "low_noise")
SHARED_PARTS = ("text_encoder", "vae")
EXPERT_FILE = "diffusion_pytorch_model.safetensors"


def empty_expert(config: dict[str, Any], dtype: torch.dtype) -> Any:
    """Build a frozen expert whose weights have shapes and types, as `from_pretrained` gives them, but no memory."""
    with init_empty_weights(include_buffers=False):
        expert = WanTransformer3DModel.from_config(config)
    for name, parameter in expert.named_parameters():
        if not set(name.split(".")) & set(expert._keep_in_fp32_modules):
            parameter.data = parameter.data.to(dtype)
    return expert.requires_grad_(False).eval()


class WanFolder:
    """A folder, or a hub id, whose configs are downloaded at once and whose weights when they are needed."""

    def __init__(self, name: str, use_checksums: bool = True) -> None:
        """Without `use_checksums`, a prior that c2r exported may have been changed since."""
        self.name, self.use_checksums, self.is_on_hub = name, use_checksums, not Path(name).is_dir()
        self._files: dict[str, dict[str, Path]] = {}
        with loading(name):
            configs = [WanPipeline.config_name, MANIFEST, "*/*.json", "tokenizer/*"]
            self.path = download(name, configs) if self.is_on_hub else Path(name)
            self.index = WanPipeline.load_config(self.path)
            self.parts = [part for part in EXPERT_PARTS if self.index.get(part, [None])[0]]
            self.config = WanTransformer3DModel.load_config(self.path / EXPERT_PARTS[0])
        if self.index.get("_class_name") != "WanPipeline":
            raise UserError(f"{name} is a {self.index.get('_class_name')}; give a text-to-video WanPipeline.")
        self.width: int = self.config["num_attention_heads"] * self.config["attention_head_dim"]

    @cached_property
    def fingerprint(self) -> str:
        """Identify the weights by the layers at each end of each expert, which is quick at any size."""
        ends = ("patch_embedding.weight", "proj_out.weight")
        return fingerprint(self._tensor(part, name) for part in self.parts for name in ends)

    def download(self, experts: list[int] | None = None) -> None:
        """Download the weights of the VAE, the text encoder and these experts, or of all, without loading them."""
        if self.is_on_hub:
            with loading(self.name):
                download(self.name, [f"{part}/*.safetensors" for part in self._parts_with(experts)], self.path.name)

    def num_weights(self, part: str) -> int:
        """Count a part's parameters from its files' headers. `download` comes first."""
        count = 0
        for path in self._weight_files(part):
            with loading(self.name), safe_open(path, "pt") as file:
                count += sum(math.prod(file.get_slice(name).get_shape()) for name in file.keys())  # noqa: SIM118
        return count

    def pipeline(self, placement: Placement, experts: list[int]) -> WanPipeline:
        """Load the pipeline, frozen, with only these experts. The VAE stays in fp32."""
        self._make_ready(experts)
        text_encoder = load_pretrained(AutoModelForTextEncoding, self.path / "text_encoder", dtype=placement.dtype)
        with loading(self.name):
            loaded = {self.parts[expert]: self._expert(self.parts[expert], placement) for expert in experts}
            pipeline = WanPipeline.from_pretrained(
                self.path,
                text_encoder=text_encoder.requires_grad_(False).eval(),
                dtype=torch.float32,
                use_safetensors=True,
                **dict.fromkeys(EXPERT_PARTS) | loaded,
            )
            for name in pipeline.vae.state_dict():  # diffusers only warns of a missing weight
                self._file_of("vae", name)
        require_vocabulary(pipeline.tokenizer, self.name)
        pipeline.vae.requires_grad_(False).eval().to(placement.device)
        if placement.offload_text_encoder:
            offload_layers(text_encoder, placement.device)
        else:
            placement.put(text_encoder)
        return pipeline

    def copy(
        self, folder: Path, copy_file: Callable[[str, str], Any] = shutil.copyfile, without_experts: bool = False
    ) -> None:
        """Copy the pipeline's files, and nothing else that lies beside them. `without_experts` keeps their configs."""
        self._make_ready([] if without_experts else None)
        folder.mkdir()
        shutil.copyfile(self.path / WanPipeline.config_name, folder / WanPipeline.config_name)
        for part in self.index:
            if part in {child.name for child in self.path.iterdir()}:
                weights = shutil.ignore_patterns("*.safetensors*") if without_experts and part in self.parts else None
                shutil.copytree(self.path / part, folder / part, ignore=weights, copy_function=copy_file)

    def _parts_with(self, experts: list[int] | None) -> list[str]:
        return [*SHARED_PARTS, *(self.parts if experts is None else (self.parts[expert] for expert in experts))]

    def _make_ready(self, experts: list[int] | None) -> None:
        self.download(experts)
        for part in self._parts_with(experts):
            verify_weights(self.path / part, self.use_checksums)

    def _expert(self, part: str, placement: Placement) -> Any:
        """Read each weight straight into its place, so that a rank never holds more than its own shard."""
        expert = empty_expert(WanTransformer3DModel.load_config(self.path / part), placement.dtype)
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
