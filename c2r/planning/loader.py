"""How many CPU cores it takes to keep a run's devices fed."""

import math
from collections.abc import Mapping
from typing import Any

NANOSECONDS_PER_PIXEL = {"pairs": 47.0, "clips": 3.7, "video": 12.0, "features": 10.0}
"""One core's time to load a stored pixel of each kind of shard, or of a cache by its `control`."""


def loader_seconds(data: Mapping[str, Any], index: Mapping[str, Any] | None, cached: str | None) -> float:
    """Return the CPU time of loading one sample. With no `index`, the shards are taken to have the training size."""
    stored = index or data
    kind = cached or ("clips" if "num_frames" in data else "pairs")
    # A clip is decoded from its first frame to the end of a random part.
    num_frames = (stored.get("num_frames", 1) + data.get("num_frames", 1)) / 2
    return NANOSECONDS_PER_PIXEL[kind] * 1e-9 * math.prod(stored["size"]) * num_frames
