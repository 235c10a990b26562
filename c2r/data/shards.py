"""The shard format: plain webdataset tars, and an index of their counts, checksums and sample offsets."""

import bisect
import hashlib
import io
import itertools
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import webdataset as wds
from safetensors import SafetensorError
from webdataset.tariterators import tar_file_iterator

from c2r.errors import UserError
from c2r.files import read_manifest, require_vacant, staged, write_json

FORMAT_VERSION = 1
INDEX = "index.json"

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")
Sample = dict[str, bytes]
"""The files of one sample, by suffix. They stay bytes: webdataset's own decoder would unpickle."""


class _Tar:
    """One shard being written."""

    def __init__(self, path: Path, split: Split) -> None:
        self.path, self.split = path, split
        self.file = path.open("wb")
        self.writer = wds.TarWriter(self.file, encoder=False, mtime=0)
        self.offsets = [0]

    def add(self, key: str, sample: Sample) -> None:
        self.writer.write({"__key__": key, **sample})
        self.offsets.append(self.writer.tarstream.offset)

    def close(self) -> None:
        self.writer.close()
        self.file.close()

    def describe(self) -> dict[str, Any]:
        with self.path.open("rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
        return {
            "file": self.path.name,
            "split": self.split,
            "count": len(self.offsets) - 1,
            "sha256": checksum,
            "offsets": self.offsets,
        }


class ShardWriter:
    """Packs samples into tars, one series for each split. Get one from `write_shards`."""

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self.folder, self.max_bytes = folder, max_bytes
        self.tars: dict[Split, list[_Tar]] = {split: [] for split in SPLITS}
        self.scenes: dict[Split, set[str]] = {split: set() for split in SPLITS}
        self.count = 0

    def add(self, split: Split, scene: str, sample: Sample) -> None:
        """Append a sample. Its key is a counter, since a dot in a source's name would split the key."""
        tars = self.tars[split]
        if not tars or tars[-1].offsets[-1] >= self.max_bytes:
            if tars:
                tars[-1].close()
            tars.append(_Tar(self.folder / f"{split}-{len(tars):06d}.tar", split))
        tars[-1].add(f"{self.count:09d}", sample)
        self.scenes[split].add(scene)
        self.count += 1


@contextmanager
def write_shards(folder: Path, kind: str, max_bytes: int = 1 << 30, **settings: Any) -> Iterator[ShardWriter]:
    """Write a set of shards, which appears only when complete. `settings` go into its index."""
    require_vacant(folder)
    with staged(folder) as partial:
        partial.mkdir()
        writer = ShardWriter(partial, max_bytes)
        try:
            yield writer
        finally:
            for tars in filter(None, writer.tars.values()):
                tars[-1].close()
        index = {
            "format_version": FORMAT_VERSION,
            "kind": kind,
            **settings,
            "scenes": {split: sorted(scenes) for split, scenes in writer.scenes.items()},
            "shards": [tar.describe() for tars in writer.tars.values() for tar in tars],
        }
        write_json(partial / INDEX, index)


def read_index(folder: Path, *kinds: str) -> dict[str, Any]:
    """Read the index of a set of shards of one of these kinds."""
    return read_manifest(folder / INDEX, kinds, FORMAT_VERSION, "give a folder made by `c2r prepare`")


@dataclass(frozen=True)
class _Shard:
    path: Path
    offsets: list[int]


class ShardReader:
    """The samples of one split, as a sequence. Each is read from its tar when asked for."""

    def __init__(self, folder: Path, index: dict[str, Any], split: Split) -> None:
        entries = [entry for entry in index["shards"] if entry["split"] == split]
        self.shards = [_Shard(folder / Path(entry["file"]).name, entry["offsets"]) for entry in entries]
        self.starts = list(itertools.accumulate((entry["count"] for entry in entries), initial=0))
        for shard in self.shards:
            if not shard.path.is_file() or shard.path.stat().st_size < shard.offsets[-1]:
                raise UserError(f"{shard.path} is missing or cut short; copy or prepare it again.")

    def __len__(self) -> int:
        return self.starts[-1]

    def __iter__(self) -> Iterator[Sample]:
        return (self[number] for number in range(len(self)))

    def __getitem__(self, number: int) -> Sample:
        shard, start, end = self._locate(number)
        with shard.path.open("rb") as file:
            file.seek(start)
            members = tar_file_iterator(io.BytesIO(file.read(end - start)))
        return {member["fname"].partition(".")[2]: member["data"] for member in members}

    @contextmanager
    def decoding(self, number: int) -> Iterator[Sample]:
        """Yield a sample, and name its shard if it proves unreadable."""
        try:
            yield self[number]
        except (KeyError, ValueError, UserError, SafetensorError, tarfile.TarError) as error:
            path = self._locate(number)[0].path
            raise UserError(f"{path} has a damaged sample ({error!r}); copy or prepare it again.") from error

    def _locate(self, number: int) -> tuple[_Shard, int, int]:
        if not 0 <= number < len(self):
            raise IndexError(number)
        which = bisect.bisect_right(self.starts, number) - 1
        shard, within = self.shards[which], number - self.starts[which]
        return shard, shard.offsets[within], shard.offsets[within + 1]
