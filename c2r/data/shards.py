"""The shard format: plain webdataset tars, and an index of their counts, checksums and sample offsets."""

import bisect
import hashlib
import io
import itertools
import os
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import webdataset as wds
from safetensors import SafetensorError
from webdataset.tariterators import tar_file_iterator

from c2r.data.storage import Folder
from c2r.errors import UserError
from c2r.files import parse_manifest, write_json

FORMAT_VERSION = 2
INDEX = "index.json"
KINDS = ("clips", "pairs", "cache")

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")
Sample = dict[str, bytes]
"""The files of one sample, by suffix. They stay bytes: webdataset's own decoder would unpickle."""


class DamagedSample(UserError):
    """One sample is unreadable, though its shard can be reached."""


def write_tar(path: Path, samples: Iterable[Sample], key_prefix: str) -> dict[str, Any]:
    """Write one shard to disk, and return its entry in the index, less its `file` and `split`.

    Keys are the prefix and a counter, since a dot in a source's name would split a key.
    """
    offsets = [0]
    with path.open("wb") as file:
        with wds.TarWriter(file, encoder=False, mtime=0) as writer:
            for number, sample in enumerate(samples):
                writer.write({"__key__": f"{key_prefix}{number:06d}", **sample})
                offsets.append(writer.tarstream.offset)
        file.flush()
        os.fsync(file.fileno())
    whole, crcs = hashlib.sha256(), []
    with path.open("rb") as written:
        for start, end in itertools.pairwise(offsets):
            whole.update(content := written.read(end - start))
            crcs.append(zlib.crc32(content))
        whole.update(written.read())
    return {"count": len(crcs), "sha256": whole.hexdigest(), "offsets": offsets, "crc32": crcs}


def write_index(
    folder: Path, shards: list[dict[str, Any]], scenes: dict[Split, set[str]], settings: dict[str, Any]
) -> None:
    """Describe a folder of shards. `settings` has their `kind`, `size` and the like."""
    named = {split: sorted(scenes.get(split, ())) for split in SPLITS}
    write_json(folder / INDEX, {"format_version": FORMAT_VERSION, **settings, "scenes": named, "shards": shards})


def read_index(location: str | Path, *kinds: str) -> dict[str, Any]:
    """Read the index of a set of shards of one of these kinds."""
    folder, fix = Folder(location), "give a folder made by `c2r prepare`"
    try:
        return parse_manifest(folder.read(INDEX), folder.path(INDEX), kinds, FORMAT_VERSION, fix)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise UserError(f"{folder} has no {INDEX}; {fix}.") from error


def num_samples(index: dict[str, Any], split: Split) -> int:
    """Count one split's samples without opening a shard."""
    return sum(shard["count"] for shard in index["shards"] if shard["split"] == split)


class ShardReader:
    """The samples of one split, as a sequence. Each is read from its tar on demand."""

    def __init__(self, location: str | Path, index: dict[str, Any], split: Split) -> None:
        self.folder = Folder(location)
        self.shards = [shard for shard in index["shards"] if shard["split"] == split]
        self.starts = list(itertools.accumulate((shard["count"] for shard in self.shards), initial=0))
        with ThreadPoolExecutor(16) as pool:
            sizes = list(pool.map(self.folder.size, (shard["file"] for shard in self.shards)))
        for shard, size in zip(self.shards, sizes, strict=True):
            if size is not None and size < shard["offsets"][-1]:
                raise UserError(f"{self.folder.path(shard['file'])} is missing or cut short; copy or prepare it again.")

    def __len__(self) -> int:
        return self.starts[-1]

    def __iter__(self) -> Iterator[Sample]:
        return (self[number] for number in range(len(self)))

    def __getitem__(self, number: int) -> Sample:
        shard, within = self._locate(number)
        start, end = shard["offsets"][within : within + 2]
        content = self.folder.read(shard["file"], start, end, retry=True)
        if "crc32" in shard and zlib.crc32(content) != shard["crc32"][within]:
            raise self._damaged(number, "its checksum is wrong")
        with self._naming_damage(number):
            members = tar_file_iterator(io.BytesIO(content))
            return {member["fname"].partition(".")[2]: member["data"] for member in members}

    @contextmanager
    def decoding(self, number: int) -> Iterator[Sample]:
        """Yield a sample. A failure to decode it becomes a `DamagedSample`; a failure to reach it does not."""
        sample = self[number]
        with self._naming_damage(number):
            yield sample

    @contextmanager
    def _naming_damage(self, number: int) -> Iterator[None]:
        try:
            yield
        except (KeyError, ValueError, UserError, SafetensorError, tarfile.TarError) as error:
            raise self._damaged(number, repr(error)) from error

    def _damaged(self, number: int, cause: str) -> DamagedSample:
        shard, within = self._locate(number)
        path = self.folder.path(shard["file"])
        return DamagedSample(f"{path} has a damaged sample (number {within}: {cause}); copy or prepare it again.")

    def _locate(self, number: int) -> tuple[dict[str, Any], int]:
        if not 0 <= number < len(self):
            raise IndexError(number)
        which = bisect.bisect_right(self.starts, number) - 1
        return self.shards[which], number - self.starts[which]
