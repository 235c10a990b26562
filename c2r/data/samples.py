"""The files of a clip and of a pair. Making them needs no model, so Lightning is not imported."""

import json
from collections.abc import Iterable
from typing import Any

from c2r.data.shards import Sample, Split
from c2r.media.frames import Frame, encode_png
from c2r.media.writer import encode_clip


def pack_clip(frames: Iterable[Frame], fps: float, caption: str, crf: int, **origin: Any) -> Sample:
    """Make the files of one clip. `origin` says where it came from."""
    return {"json": json.dumps(origin).encode(), "mp4": encode_clip(frames, fps, crf), "txt": caption.encode()}


def pack_pair(real: Frame, twins: dict[str, Frame], **origin: Any) -> Sample:
    """Make the files of one sample. `origin` says where the image came from."""
    files = {f"look.{look}.png": encode_png(twin) for look, twin in twins.items()}
    return {"json": json.dumps(origin).encode(), "real.png": encode_png(real), **files}


def looks_of(index: dict[str, Any], split: Split) -> list[set[str]]:
    """List the looks that each sample has. A shard's `lacks` maps a look to the samples that are without it."""
    return [
        {look for look in index["looks"] if number not in shard.get("lacks", {}).get(look, ())}
        for shard in index["shards"]
        if shard["split"] == split
        for number in range(shard["count"])
    ]
