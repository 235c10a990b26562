"""Randomness that belongs to a sample or a step, not to a process, so ranks and resumes cannot change it."""

import hashlib
from collections.abc import Sequence

import torch


def derive_seed(*parts: int | str) -> int:
    """Hash any names and numbers to a seed that fits an int64."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8]) >> 1


def generator_for(*parts: int | str) -> torch.Generator:
    """Return a CPU generator, so that draws are the same on every device."""
    return torch.Generator().manual_seed(derive_seed(*parts))


def pick(count: int, *parts: int | str) -> int:
    """Choose one of range(count)."""
    return derive_seed(*parts) % count


def pick_look(looks: Sequence[str], seed: int) -> str:
    """Choose the look for one use of one sample."""
    return looks[pick(len(looks), seed, "look")]
