"""The recipe that joins sets of pairs, so that one bridge can learn the looks of several editors."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from c2r.data.shards import SPLITS, ShardReader, Split, read_index
from c2r.errors import UserError
from c2r.prepare.engine.jobs import Event, Packed, Plan, copying_jobs
from c2r.prepare.engine.recipe import Recipe


@dataclass(kw_only=True)
class MergeRecipe(Recipe):
    """Several sets of pairs to one.

    Args:
        inputs: Folders or URLs of pairs.
    """

    inputs: list[str | Path]

    digest_ignores = (*Recipe.digest_ignores, "inputs")

    def plan(self) -> Plan:
        if not self.inputs:
            raise UserError("`inputs` is empty; list some folders of pairs.")
        indexes = [read_index(folder, "pairs") for folder in self.inputs]
        splits: dict[str, Split] = {}
        for index in indexes:
            for split in SPLITS:
                if torn := [scene for scene in index["scenes"][split] if splits.setdefault(scene, split) != split]:
                    raise UserError(f"Scene '{torn[0]}' is in two splits; make all inputs with one `val` and `test`.")
        looks = list(dict.fromkeys(look for index in indexes for look in index["looks"]))
        readers = [(s, ShardReader(f, index, s)) for s in SPLITS for f, index in zip(self.inputs, indexes, strict=True)]
        jobs = [job for split, reader in readers for job in copying_jobs(split, reader, partial(_copy, reader))]
        checksums = [shard["sha256"] for index in indexes for shard in index["shards"]]
        return Plan({"kind": "pairs", "looks": looks, "size": max(index["size"] for index in indexes)}, jobs, checksums)


def _copy(reader: ShardReader, number: int) -> Iterator[Event]:
    sample = reader[number]
    yield Packed(json.loads(sample["json"])["scene"], sample)
