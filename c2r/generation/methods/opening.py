"""Find what a model's name means, and check it, with no weights loaded: an export of c2r's, or a diffusers pipeline."""

import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import torch

from c2r.console import say_once
from c2r.errors import UserError
from c2r.exports.format import MANIFEST, WEIGHTS, locate_export
from c2r.exports.model import ModelExport
from c2r.generation.methods.info import C2R, ModelInfo
from c2r.generation.methods.published import PUBLISHED_MODELS, WAN_LICENCE, PublishedModel, describe
from c2r.generation.records import hash_files
from c2r.priors.base import INDEX, PriorSource, open_prior
from c2r.priors.sampling import Lora, Sampling
from c2r.priors.standalone import GROUP, StandaloneSettings, StandaloneSource
from c2r.runtime.hub import announce_download, download, download_notice
from c2r.runtime.precision import best_device
from c2r.runtime.pretrained import loading

if TYPE_CHECKING:
    from c2r.generation.load_options import LoadOptions

MAX_CPU_PARAMETERS = 2e8
"""In a denoiser, at 12 width² to a block. The smallest published Wan has over a billion."""
PIPELINE_FILES = ["*.json", "tokenizer/*", "*/*.safetensors"]


@dataclass
class OpenModel:
    """A model of any method, ready to load.

    Args:
        name: For records: a short name, a hub id, or a folder's last part.
        options: What it was opened with.
        prior: Its video model.
        own: An export with its adapters, or else the settings of a prior that runs alone.
        sampling: Its own, or its preset's.
        loras: Those that the model or its preset needs. The user's are in `options`.
        licence: Of a model with a short name.
    """

    name: str
    options: "LoadOptions"
    prior: PriorSource
    own: ModelExport | StandaloneSettings
    sampling: Sampling
    loras: tuple[Lora, ...] = ()
    licence: str | None = None

    @property
    def info(self) -> ModelInfo:
        own, preset = self.own, self.options.preset
        if isinstance(own, StandaloneSettings):
            return ModelInfo.of_standalone(own, self.sampling, preset)
        return ModelInfo.of_c2r(own.clip.fps, self.sampling, preset, self.prior.shape, bool(own.stills))

    @cached_property
    def record(self) -> dict[str, Any]:
        """Its part of each video's record."""
        options, own = self.options, self.own
        if isinstance(own, ModelExport):
            specific: dict[str, Any] = {
                "method": C2R,
                "weights": hash_files(own.folder / MANIFEST, own.folder / WEIGHTS),
            }
        else:
            specific = {
                "method": own.method,
                "licence": self.licence,
                "weights": hash_files(*(lora.file() for lora in self.loras)) if self.loras else None,
                "depth_model": _public_name(options.depth_model) if own.control else None,
            }
        return specific | {
            "model": self.name,
            "prior": self.prior.fingerprint,
            "preset": options.preset,
            "loras": [
                asdict(lora) | {"source": Path(lora.source).name, "weights": hash_files(lora.file())}
                for lora in options.loras
            ],
            "fp8": options.fp8,
            "attention": options.attention,
            "fp8_compute": options.fp8_compute,
            "step_cache": options.step_cache,
            "tiny_decoder": Path(file).name if isinstance(file := options.tiny_decoder, str | Path) else file,
            "dtype": options.dtype and str(options.dtype),
        }


def open_model(model: str | os.PathLike[str], options: "LoadOptions") -> OpenModel:
    """Open a short name, a folder or a hub id. A model's folder wins over a short name."""
    path = Path(model)
    if not (path / MANIFEST).exists() and not (path / INDEX).exists():
        if (name := str(model).strip().lower()) in PUBLISHED_MODELS:
            return _open_published(name, PUBLISHED_MODELS[name], options)
        if len(path.parts) == 1 and not path.exists():
            raise UserError(f"There is no model {model}; give a folder, a hub id, or {', '.join(PUBLISHED_MODELS)}.")
        if isinstance(model, str) and len(path.parts) == 2 and not path.parent.exists():
            with loading(model):
                path = download(model, [MANIFEST, INDEX])
    if (path / MANIFEST).exists() or not (path / INDEX).exists():
        export = ModelExport(locate_export(model), options.prior, options.allow_other_prior)
        return OpenModel(_public_name(model), options, export.prior, export, export.sampling, tuple(export.loras))
    _refuse_prior(model, options)
    source = cast(StandaloneSource, open_prior(str(model), group=GROUP))
    say_once(f"{model} has no adapters, so the method is {source.settings.method}, and not C2R#.")
    if 12 * source.shape.width**2 * source.shape.num_blocks > MAX_CPU_PARAMETERS:
        _require_gpu(str(model), options)
    return OpenModel(_public_name(model), options, source, source.settings, source.settings.sampling)


def _open_published(name: str, published: PublishedModel, options: "LoadOptions") -> OpenModel:
    if not published.lora:
        _refuse_prior(name, options)
    say_once(describe(name))
    _require_gpu(name, options)
    for repository, files, licence in _downloads(published, options.prior):
        announce_download(repository, files, licence=licence)
    source = cast(StandaloneSource, open_prior(options.prior or published.repository, group=GROUP))
    settings = replace(source.settings, **published.settings)
    sampling, loras = (
        replace(settings.sampling, **published.sampling),
        (Lora(published.lora),) if published.lora else (),
    )
    return OpenModel(name, options, source, settings, sampling, loras, published.licence)


def pending_downloads(name: str) -> list[str]:
    """Describe what a model with a short name would still download. Nothing is downloaded."""
    notices = (download_notice(*part) for part in _downloads(PUBLISHED_MODELS[name], None))
    return [notice for notice in notices if notice]


def _downloads(published: PublishedModel, prior: str | None) -> Iterator[tuple[str, list[str], str | None]]:
    """Yield each repository, its files and their licence."""
    if published.lora:
        owner, repository, file = published.lora.split("/", 2)
        yield f"{owner}/{repository}", [file], published.licence
    yield (prior, PIPELINE_FILES, None) if prior else (published.repository, PIPELINE_FILES, WAN_LICENCE)


def _refuse_prior(model: str | os.PathLike[str], options: "LoadOptions") -> None:
    if options.prior:
        raise UserError(f"{model} has no separate prior; give the model that {options.prior} belongs to as --model.")


def _require_gpu(name: str, options: "LoadOptions") -> None:
    if options.device is not None and torch.cuda.is_available():
        return
    if best_device(options.device).type == "cpu" and options.device is None:  # which refuses a GPU that is not there
        raise UserError(
            f"{name} would take hours for each second of video, since there is no usable GPU; use a machine that has "
            "one, or add --device cpu to run it all the same. `c2r demo` trains a small model that suits a CPU."
        )


def _public_name(name: str | os.PathLike[str]) -> str:
    """Records hold no paths."""
    return Path(name).resolve().name if Path(name).is_dir() else str(name)
