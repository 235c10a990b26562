"""What loading a sample costs the CPU, from which `c2r plan` counts the cores that keep the devices fed."""

import math
from collections.abc import Mapping
from typing import Any

NANOSECONDS_PER_PIXEL = {"pairs": 120.0, "clips": 5.8, "video": 18.0, "features": 10.0}
"""One core's time to load a stored pixel of each kind of shard, or of a cache by its `control`.

The first two were measured at 720p on a busy machine, so they err on the high side. Those of a cache are guesses.
"""


def loader_seconds(data: Mapping[str, Any], index: Mapping[str, Any] | None, cached: str | None) -> float:
    """Return the CPU time of loading one sample. With no `index`, the shards are taken to have the training size."""
    stored = index or data
    kind = cached or ("clips" if "num_frames" in data else "pairs")
    # A clip is decoded from its first frame to the end of a random part.
    num_frames = (stored.get("num_frames", 1) + data.get("num_frames", 1)) / 2
    return NANOSECONDS_PER_PIXEL[kind] * 1e-9 * math.prod(stored["size"]) * num_frames
