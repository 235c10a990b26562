"""The pretrained models that a run needs: their sizes and licences, offline, and whether the hub will give them."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url, scan_cache_dir, try_to_load_from_cache
from huggingface_hub.errors import CacheNotFound

from c2r.errors import UserError
from c2r.exports.format import licences, read_export
from c2r.prepare.looks.recipe import GUESS
from c2r.priors.base import INDEX
from c2r.runtime.pretrained import loading

GIGABYTES = {
    "facebook/dinov2-small": 0.088,
    "facebook/dinov3-vitl16-pretrain-lvd1689m": 1.21,
    "nyu-visionx/RAEv2-models": 1.66,
    "google-t5/t5-small": 0.24,
    "timm/vgg16.tv_in1k": 0.55,
    "depth-anything/Depth-Anything-V2-Small-hf": 0.099,
    "Qwen/Qwen3-VL-4B-Instruct": 8.9,
    "Wan-AI/Wan2.1-T2V-1.3B-Diffusers": 28.9,
    "Wan-AI/Wan2.2-TI2V-5B-Diffusers": 34.2,
    "Wan-AI/Wan2.2-T2V-A14B-Diffusers": 126,
    "Wan-AI/Wan2.2-I2V-A14B-Diffusers": 126,
}
"""About what c2r fetches of the repositories that the shipped configs name."""
GATED = ("facebook/dinov3-",)
CACHED_SHARE = 0.95
"""A repository counts as downloaded from this share of its size on, since the sizes are rounded."""


@dataclass(frozen=True)
class Pretrained:
    """A hub id or a folder, and a file in it by which access can be tried."""

    name: str
    file: str = "config.json"

    @property
    def licence(self) -> str:
        """Its terms or, for an export, those that it inherited."""
        return ", ".join(dict.fromkeys(licences(self.name).values()))

    @property
    def was_fetched(self) -> bool:
        """Whether the hub has given its file before."""
        with loading(self.name):
            return isinstance(try_to_load_from_cache(self.name, self.file), str)


def vgg(name: str) -> Pretrained:
    """Name the weights of LPIPS."""
    return Pretrained(name, "model.safetensors")


def used_by_recipe(recipe: Any) -> Iterator[Pretrained]:
    """List the models of a recipe for pairs or clips. A captioner runs only on videos that have no caption."""
    if getattr(recipe, "depth_looks", None) and recipe.depth_model not in (None, GUESS):
        yield Pretrained(recipe.depth_model)
    if getattr(recipe, "captioner", None) and not all(source.caption for source in recipe.find().sources):
        yield Pretrained(recipe.captioner)


def used_by_module(model: Mapping[str, Any]) -> Iterator[Pretrained]:
    """List the models that a module's `init_args` name. Some may be folders that an earlier stage will make."""
    if encoder := model.get("encoder"):
        yield Pretrained(encoder["name"])
    if isinstance(decoder := model.get("decoder"), dict):
        yield Pretrained(decoder["encoder"])
        yield Pretrained(decoder["source"], f"stage1/{decoder['variant']}/decoder.pt")
    elif decoder and Path(decoder).exists():
        yield Pretrained(read_export(Path(decoder), "decoder")["encoder"]["name"])
    for terms in (model.get("loss"), model.get("codec")):
        if terms and terms["lpips"]:
            yield vgg(terms["vgg"])
    if name := model.get("text_encoder"):
        yield Pretrained(name)
    if name := model.get("prior"):
        yield Pretrained(name, INDEX)
    yield from hub_loras(lora["source"] for lora in model.get("loras") or ())


def hub_loras(sources: Iterable[str | Path]) -> Iterator[Pretrained]:
    """List the LoRAs that are no local files."""
    for path in map(Path, sources):
        if not path.exists():
            yield Pretrained("/".join(path.parts[:2]), "/".join(path.parts[2:]))


class Downloads:
    """What is left to download of some models. Only `require_access` uses the network."""

    def __init__(self, models: Iterable[Pretrained]) -> None:
        self.models, cached = list({model.name: model for model in models}.values()), {}
        self.folder = Path(constants.HF_HUB_CACHE)
        with suppress(CacheNotFound):
            cached = {
                repository.repo_id: repository.size_on_disk / 1e9 for repository in scan_cache_dir(self.folder).repos
            }
        self.missing: dict[Pretrained, float | None] = {}
        """The gigabytes left of each, if its size is known."""
        for model in self.models:
            if size := GIGABYTES.get(model.name):
                if cached.get(model.name, 0) < CACHED_SHARE * size:
                    self.missing[model] = size - cached.get(model.name, 0)
            elif not (Path(model.name).exists() or model.was_fetched):
                self.missing[model] = None
        self.gigabytes = sum(filter(None, self.missing.values()))

    def rows(self) -> Iterator[tuple[str, str, str]]:
        """Yield each model's name, download and licence."""
        for model in self.models:
            size = self.missing.get(model, 0)
            download = "size unknown" if size is None else f"{size:.1f} GB" if size else "on disk"
            yield model.name, download, model.licence + "; gated" * model.name.startswith(GATED)

    def require_access(self) -> None:
        """Try them all at once, and name every one that is refused, since access may take days to be granted."""
        untried = [model for model in self.missing if not model.was_fetched]
        with ThreadPoolExecutor(max(1, len(untried))) as pool:
            outcomes = {model.name: pool.submit(_fetch_metadata, model) for model in untried}
        if refused := [name for name, outcome in outcomes.items() if outcome.exception()]:
            try:
                with loading(refused[0]):
                    outcomes[refused[0]].result()
            except UserError as error:
                others = f" Also out of reach: {', '.join(refused[1:])}." if refused[1:] else ""
                raise UserError(f"{error}{others}") from error


def _fetch_metadata(model: Pretrained) -> None:
    get_hf_file_metadata(hf_hub_url(model.name, model.file))
