"""Locate, load and identify models that someone else trained."""

import hashlib
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError

import torch
from diffusers.utils import logging as diffusers_logging
from huggingface_hub import is_offline_mode
from huggingface_hub.errors import GatedRepoError
from safetensors import SafetensorError
from torch import Tensor
from transformers.utils import logging as transformers_logging

from c2r.errors import UserError, causes, one_line


@contextmanager
def without_bars() -> Iterator[None]:
    """Hide the libraries' bars for reading and writing weights. Those of the hub's downloads stay."""
    were_shown = diffusers_logging.is_progress_bar_enabled()
    hook = transformers_logging.set_tqdm_hook(lambda bar, given, options: bar(*given, **options | {"disable": True}))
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
    except (OSError, ValueError, SafetensorError, UnpicklingError) as error:
        if any(isinstance(cause, GatedRepoError) for cause in causes(error)):
            fix = f"it is gated, so ask for access at https://huggingface.co/{name} and then run `hf auth login`."
        elif is_offline_mode() and not Path(name).exists():
            fix = "it is neither a folder nor cached, so run `c2r check --fetch-only` on a machine that is online."
        else:
            fix = f"give an existing folder, or a hub id that you can reach. ({one_line(error, 200)})"
        raise UserError(f"Cannot load {name}; {fix}") from error
    finally:
        logging.disable(muted_before)


def locator(name: str) -> str:
    """Spell a folder so that it is found from anywhere. A hub id stays as it is."""
    return str(Path(name).resolve()) if Path(name).is_dir() else name


def fingerprint(tensors: Iterable[Tensor]) -> str:
    """Hash weights, alike whether they were loaded in fp32 or bf16."""
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(tensor.detach().to("cpu", torch.bfloat16).view(torch.int16).numpy().tobytes())
    return digest.hexdigest()[:16]
