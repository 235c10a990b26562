"""The speed switch, `compile`, for training and generation: compiled blocks, on the quickest attention kernel."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from c2r.errors import UserError, one_line

ATTENTION_KERNELS = [
    SDPBackend.CUDNN_ATTENTION,
    SDPBackend.FLASH_ATTENTION,
    SDPBackend.EFFICIENT_ATTENTION,
    SDPBackend.MATH,
]
"""The first that supports a call runs it."""


def compile_blocks(blocks: Iterable[nn.Module], dynamic: bool = False) -> None:
    """Compile each block's body, leaving its hooks outside. Blocks of one class share the work of compiling.

    With `dynamic`, one kernel serves every number of tokens, and so every size of video and every last window.
    """
    torch.compiler.config.recompile_limit = 32  # one class serves training, validation, previews and a frozen copy
    for block in blocks:
        block.forward = _running_compiled()(torch.compile(block.forward, dynamic=dynamic))


@contextmanager
def _running_compiled() -> Iterator[None]:
    """A block compiles at its first call, which is when a missing C compiler shows."""
    from torch._dynamo.exc import ShortenTraceback

    try:
        with sdpa_kernel(ATTENTION_KERNELS, set_priority=True):
            yield
    except ShortenTraceback as error:
        fix = "add --no-compile or, in training, --model.runtime.compile false"
        raise UserError(f"Compiling failed; {fix}. ({one_line(error, 200)})") from error
