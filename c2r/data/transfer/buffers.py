"""Shared memory that a loader's worker uses again, once the trainer has let go of the batch that was in it.

A DataLoader copies each batch into new shared memory. For a 720p clip, that copy and the kernel's clearing of
27,000 pages cost half as much as decoding it.
"""

import math
import os
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import default_collate

MAX_BUFFERS = 6
"""How many a worker keeps. It needs one for each batch that is prefetched, in use or being decoded."""


class Buffer:
    """Bytes in shared memory, and after them one more, which is 1 while another process has them.

    Pickling lends it: it arrives as a tensor, and comes back when that tensor and all views of it are gone.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        # In a worker, this allocates shared memory directly; `share_memory_` would copy from private memory.
        self.memory: Tensor = default_collate([torch.zeros(1, dtype=torch.uint8).expand(math.prod(shape) + 1)])[0]
        self.own_view: Callable[[], object] = lambda: None

    @property
    def is_free(self) -> bool:
        return self.own_view() is None and not self.memory[-1]

    def tensor(self) -> Tensor:
        """View the bytes. The buffer is taken for as long as that view lives."""
        view = self.memory.numpy()[:-1].reshape(self.shape)
        self.own_view = weakref.ref(view)
        return torch.from_numpy(view)

    def __reduce__(self) -> tuple[Any, ...]:
        return _borrow, (self.memory, self.shape)


def _borrow(memory: Tensor, shape: tuple[int, ...]) -> Tensor:
    content, borrower = memory.numpy(), os.getpid()

    def give_back() -> None:
        if os.getpid() == borrower:  # and not a worker that was forked from it meanwhile
            content[-1] = 0

    view = content[:-1].reshape(shape)
    weakref.finalize(view, give_back)
    return torch.from_numpy(view)


class BufferPool:
    """One worker's buffers."""

    def __init__(self) -> None:
        self.buffers: list[Buffer] = []

    def empty(self, shape: tuple[int, ...]) -> Tensor:
        """Return a uint8 tensor that `lend` need not copy."""
        return self._take(shape).tensor()

    def lend(self, parts: Sequence[Tensor]) -> Buffer:
        """Concatenate uint8 tensors in a buffer, to be sent to the trainer in their place."""
        shape = (sum(map(len, parts)), *parts[0].shape[1:])
        holding = (one for one in self.buffers if (one.memory.data_ptr(), one.shape) == (parts[0].data_ptr(), shape))
        if not (buffer := next(holding, None)):
            buffer = self._take(shape)
            torch.cat(list(parts), out=buffer.tensor())
        buffer.memory[-1] = 1
        return buffer

    def _take(self, shape: tuple[int, ...]) -> Buffer:
        if not (buffer := next((one for one in self.buffers if one.shape == shape and one.is_free), None)):
            buffer = Buffer(shape)
            self.buffers = [buffer, *self.buffers][:MAX_BUFFERS]
        return buffer
