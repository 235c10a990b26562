"""Locate, load and identify models that someone else trained."""

import hashlib
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from diffusers.utils import logging as diffusers_logging
from huggingface_hub import is_offline_mode, try_to_load_from_cache
from huggingface_hub.errors import GatedRepoError
from huggingface_hub.utils import httpx
from safetensors import SafetensorError
from torch import Tensor
from transformers.utils import logging as transformers_logging

from c2r.errors import UserError, causes, one_line
from c2r.runtime.hub import announce_download
from c2r.runtime.integrity import require_not_zeroed


@contextmanager
def without_bars() -> Iterator[None]:
    """Hide the libraries' bars for reading and writing weights. Those of the hub's downloads stay."""
    were_shown = diffusers_logging.is_progress_bar_enabled()
    hook = transformers_logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    diffusers_logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers_logging.set_tqdm_hook(hook)
        if were_shown:
            diffusers_logging.enable_progress_bar()


@contextmanager
def loading(name: str | Path) -> Iterator[None]:
    """Turn a library's failure to load `name` into one line.

    Warnings are muted meanwhile: unused DINO blocks and a VAE of another class are intended here.
    """
    muted_before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with without_bars():
            yield
    except (OSError, ValueError, SafetensorError, UnpicklingError, httpx.HTTPError) as error:
        if any(isinstance(cause, GatedRepoError) for cause in causes(error)):
            fix = f"it is gated, so ask for access at https://huggingface.co/{name} and then run `hf auth login`."
        elif is_offline_mode() and not Path(name).exists():
            fetch = f"`hf download {name}` or, for all that a training needs, `c2r check --fetch-only`"
            fix = f"it is neither a folder nor cached, so on a machine that is online run {fetch}."
        else:
            fix = f"give an existing folder, or a hub id that you can reach. ({one_line(error, 200)})"
        raise UserError(f"Cannot load {name}; {fix}") from error
    finally:
        logging.disable(muted_before)


def load_pretrained(model_class: Any, name: str | Path, unused: tuple[str, ...] = (), **options: Any) -> Any:
    """Load a transformers model whole, where `from_pretrained` would make up a missing config or missing weights.

    Args:
        model_class: A model class, or an `AutoModel` class.
        name: A hub id or a folder.
        unused: How the names of weights start that never run, and so may be missing.
        options: More arguments of `from_pretrained`.
    """
    runs_no_code = {"use_safetensors": True, "trust_remote_code": False, "use_kernels": False}  # kernels are the hub's
    options = runs_no_code | {"output_loading_info": True} | options
    with loading(name):
        if Path(name).is_dir():
            if not Path(name, "config.json").is_file():
                raise UserError(f"{name} has no config.json; download or copy it again.")
        elif not try_to_load_from_cache(str(name), "model.safetensors"):
            announce_download(str(name), ["model*.safetensors"])
        try:
            model, report = model_class.from_pretrained(name, **options)
        except RuntimeError as error:
            raise UserError(f"{name} does not fit its config; download it again. ({one_line(error, 200)})") from error
    if missing := [key for key in report["missing_keys"] if not key.startswith(unused)]:
        raise UserError(f"{name} lacks {min(missing)}; download or copy it again.")
    require_not_zeroed(name, dict(model.named_parameters()))
    return model


def require_vocabulary(tokenizer: Any, name: str | Path) -> None:
    """Without its vocabulary file, transformers builds a tokenizer that reads every word as unknown."""
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise UserError(f"{name} lacks its tokenizer's vocabulary; download or copy it again.")


def locator(name: str) -> str:
    """Spell a folder so that it is found from anywhere. A hub id stays as it is."""
    return str(Path(name).resolve()) if Path(name).is_dir() else name


def fingerprint(tensors: Iterable[Tensor]) -> str:
    """Hash weights, alike whether they were loaded in fp32 or bf16."""
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(tensor.detach().to("cpu", torch.bfloat16).view(torch.int16).numpy().tobytes())
    return digest.hexdigest()[:16]
