"""The shard format: plain webdataset tars, and an index of their counts, checksums and sample offsets."""

import bisect
import hashlib
import io
import itertools
import tarfile
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import webdataset as wds
from safetensors import SafetensorError
from webdataset.tariterators import tar_file_iterator

from c2r.data.storage import Folder
from c2r.errors import UserError
from c2r.files import parse_manifest, require_vacant, staged, write_json

FORMAT_VERSION = 1
INDEX = "index.json"

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")
Sample = dict[str, bytes]
"""The files of one sample, by suffix. They stay bytes: webdataset's own decoder would unpickle."""


class DamagedSample(UserError):
    """One sample is unreadable, though its shard can be reached."""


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
        whole, crcs = hashlib.sha256(), []
        with self.path.open("rb") as file:
            for start, end in itertools.pairwise(self.offsets):
                whole.update(content := file.read(end - start))
                crcs.append(zlib.crc32(content))
            whole.update(file.read())
        return {
            "file": self.path.name,
            "split": self.split,
            "count": len(self.offsets) - 1,
            "sha256": whole.hexdigest(),
            "offsets": self.offsets,
            "crc32": crcs,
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


def read_index(location: str | Path, *kinds: str) -> dict[str, Any]:
    """Read the index of a set of shards of one of these kinds."""
    folder, fix = Folder(location), "give a folder made by `c2r prepare`"
    try:
        return parse_manifest(folder.read(INDEX), folder.path(INDEX), kinds, FORMAT_VERSION, fix)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise UserError(f"{folder} has no {INDEX}; {fix}.") from error


class ShardReader:
    """The samples of one split, as a sequence. Each is read from its tar when asked for."""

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
        content = self.folder.read(shard["file"], start, end, patient=True)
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
