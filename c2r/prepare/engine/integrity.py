"""Check a finished output against its sources and its checksums, and put new shards in place of damaged ones."""

import hashlib
import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from c2r.console import progress, say
from c2r.data.shards import INDEX
from c2r.data.storage import Folder
from c2r.errors import UserError
from c2r.files import write_json
from c2r.prepare.engine.jobs import Plan, ShardJob
from c2r.prepare.engine.shard_writer import JOBS, place_shard
from c2r.prepare.engine.stamps import stamp
from c2r.prepare.engine.workspace import read_record

REMAKE = "choose another output, or remove it to make it again"
_CHUNK_BYTES = 1 << 24


def require_unchanged(job: ShardJob, record: dict[str, Any], folder: Path) -> None:
    """Refuse a job's work if one of its sources has other content now. Otherwise update the record's stamps."""
    if job.sources and record.get("sources"):
        for number, (path, old) in enumerate(itertools.zip_longest(job.sources, record["sources"])):
            if not (path and old) or (new := stamp(path, old))[1] != old[1]:
                raise UserError(f"{path or job.sources[-1]} has changed since {folder} was made from it; {REMAKE}.")
            record["sources"][number] = new


def require_current(plan: Plan, output: Path) -> None:
    """Refuse an output whose sources have changed."""
    if not (jobs := _read_jobs(output)):
        written = (output / INDEX).stat().st_mtime
        if newer := next((path for job in plan.jobs for path in job.sources if path.stat().st_mtime > written), None):
            say(f"{newer} is newer than {output}, which records only its size. Unless it is a mere copy, {REMAKE}.")
        return
    for job, record in zip(plan.jobs, jobs, strict=True):
        require_unchanged(job, record, output)
    if jobs != _read_jobs(output):  # the footage was copied or touched; the next run need not read it again
        with suppress(OSError):
            write_json(output / JOBS, jobs)


def damaged_shards(folder: Folder, shards: list[dict[str, Any]]) -> list[str]:
    """Name the shards that are missing, or whose checksums differ from these entries of the index."""
    with ThreadPoolExecutor(4) as pool:
        checksums = progress(pool.map(partial(_checksum, folder), shards), "Checksums", len(shards))
        return [shard["file"] for shard, found in zip(shards, checksums, strict=True) if found != shard["sha256"]]


def _checksum(folder: Folder, shard: dict[str, Any]) -> str:
    digest, size = hashlib.sha256(), folder.size(shard["file"])
    if size is None:
        return hashlib.sha256(folder.read(shard["file"], retry=True)).hexdigest()
    for start in range(0, size, _CHUNK_BYTES):
        digest.update(folder.read(shard["file"], start, min(start + _CHUNK_BYTES, size), retry=True))
    return digest.hexdigest()


def find_damage(plan: Plan, index: dict[str, Any], output: Path, part: tuple[int, int]) -> dict[int, dict[str, Any]]:
    """Verify a part's shards. Return the entry in `JOBS` of each job that must be done again, by its number."""
    damaged = damaged_shards(Folder(output), index["shards"][part[0] :: part[1]])
    jobs = _read_jobs(output)
    if not jobs and len(index["shards"]) == len(plan.jobs) and "duplicates" not in index["skipped"]:
        jobs = [{"shard": shard["file"], "duplicates": []} for shard in index["shards"]]
    if damaged and not jobs:
        raise UserError(f"{output / min(damaged)} is missing or damaged, and repairing it needs {JOBS}; {REMAKE}.")
    return {number: job for number, job in enumerate(jobs) if job["shard"] in damaged}


def replace_shards(plan: Plan, damage: dict[int, Any], index: dict[str, Any], work: Path, output: Path) -> None:
    """Move the shards of jobs that were done again from `work` to `output`, and update their entries in `index`."""
    places = {shard["file"]: place for place, shard in enumerate(index["shards"])}
    for number, job in damage.items():
        name, record = job["shard"], read_record(work, number)
        if len(record["samples"]) - len(job["duplicates"]) != index["shards"][places[name]]["count"]:
            raise UserError(f"{output / name} cannot be repaired, since its sources give other samples now; {REMAKE}.")
        index["shards"][places[name]] = place_shard(plan, number, record, job["duplicates"], work, work / name)
        (work / name).replace(output / name)


def _read_jobs(output: Path) -> list[dict[str, Any]]:
    """Read `JOBS`. Outputs of c2r 0.5 and before have none."""
    try:
        return json.loads((output / JOBS).read_bytes())
    except FileNotFoundError:
        return []
    except ValueError as error:
        raise UserError(f"{output / JOBS} is damaged; copy it again, or remove it.") from error
