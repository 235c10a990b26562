"""Tell whether a source still has the content that an output was made from, without reading it on every run."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from c2r.media.sequences import frame_number

WHOLE_BYTES, NUM_BLOCKS, BLOCK_BYTES = 1 << 26, 1024, 1 << 14

type Stamp = Sequence[str]
"""Two hashes: of a source's sizes and times, and of its content."""


def stamp(path: Path, known: Stamp | None = None) -> Stamp:
    """Stamp a file or a folder of frames. As in git, it is read only if its sizes or times are not the `known` ones."""
    try:
        files = sorted(filter(frame_number, path.iterdir())) if path.is_dir() else [path]
        states = [(file, file.stat()) for file in files]
        state = short_hash([(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for _, stat in states])
        if known and known[0] == state:
            return known
        return [state, short_hash([_read_hash(file, stat.st_size, state) for file, stat in states])]
    except OSError:  # the recipe reports an unreadable source when it decodes it
        return ["", ""]


def content_hash(path: Path) -> str:
    """Identify a file or a folder by what it holds, so that a copy has the same hash."""
    return stamp(path)[1]


@lru_cache(maxsize=1 << 16)
def _read_hash(file: Path, size: int, state: str) -> str:
    """Hash a file, or evenly spaced blocks of a large one. `state` only keeps the cache current."""
    with file.open("rb") as stream:
        if size <= WHOLE_BYTES:
            return hashlib.file_digest(stream, "sha256").hexdigest()
        digest = hashlib.sha256(str(size).encode())
        for number in range(NUM_BLOCKS):
            stream.seek(number * (size - BLOCK_BYTES) // (NUM_BLOCKS - 1))
            digest.update(stream.read(BLOCK_BYTES))
        return digest.hexdigest()


def short_hash(parts: object) -> str:
    """Hash plain values by their `repr`."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]
