"""Check a finished output against its sources and its checksums, and put new shards in place of damaged ones."""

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
from c2r.prepare.engine.stamps import restamp
from c2r.prepare.engine.workspace import record_path
from c2r.prepare.inspection import is_intact

REMAKE = "choose another output, or remove it to make it again"


def require_unchanged(job: ShardJob, record: dict[str, Any], folder: Path) -> None:
    """Refuse a job's work if one of its sources has other content now. Otherwise update the record's stamps."""
    if job.sources and record.get("sources"):
        record["sources"], changed = restamp(job.sources, record["sources"])
        if changed:
            raise UserError(f"{changed} has changed since {folder} was made from it; {REMAKE}.")


def require_current(plan: Plan, output: Path) -> None:
    """Refuse an output whose sources have changed."""
    if not (jobs := _read_jobs(output)):
        made = (output / INDEX).stat().st_mtime
        if newer := next((path for job in plan.jobs for path in job.sources if path.stat().st_mtime > made), None):
            say(f"{newer} is newer than {output}, which records only its size. Unless it is a mere copy, {REMAKE}.")
        return
    for job, record in zip(plan.jobs, jobs, strict=True):
        require_unchanged(job, record, output)
    if jobs != _read_jobs(output):  # the footage was copied or touched; the next run need not read it again
        with suppress(OSError):
            write_json(output / JOBS, jobs)


def find_damage(plan: Plan, index: dict[str, Any], output: Path, part: tuple[int, int]) -> dict[int, dict[str, Any]]:
    """Verify a part's shards. Return the entry in `JOBS` of each job that must be done again, by its number."""
    shards = index["shards"][part[0] :: part[1]]
    with ThreadPoolExecutor(4) as pool:
        checks = progress(pool.map(partial(is_intact, Folder(output)), shards), "Checksums", len(shards))
        damaged = {shard["file"] for shard, is_right in zip(shards, checks, strict=True) if not is_right}
    jobs = _read_jobs(output)
    if not jobs and len(index["shards"]) == len(plan.jobs) and "duplicates" not in index["skipped"]:
        jobs = [{"shard": shard["file"], "duplicates": []} for shard in index["shards"]]
    if damaged and not jobs:
        raise UserError(
            f"{output / min(damaged)} is missing or damaged, and {output} has no {JOBS} to mend it by; {REMAKE}."
        )
    return {number: job for number, job in enumerate(jobs) if job["shard"] in damaged}


def mend(plan: Plan, damage: dict[int, dict[str, Any]], index: dict[str, Any], work: Path, output: Path) -> None:
    """Move the shards of jobs that were done again from `work` to `output`, and update their entries in `index`."""
    places = {shard["file"]: place for place, shard in enumerate(index["shards"])}
    for number, job in damage.items():
        name, record = job["shard"], json.loads(record_path(work, number).read_bytes())
        if len(record["samples"]) - len(job["duplicates"]) != index["shards"][places[name]]["count"]:
            raise UserError(f"{output / name} cannot be mended, since its sources give other samples now; {REMAKE}.")
        index["shards"][places[name]] = place_shard(plan, number, record, job["duplicates"], work, work / name)
        (work / name).replace(output / name)


def _read_jobs(output: Path) -> list[dict[str, Any]]:
    """Outputs of c2r 0.5 and before have no such file."""
    try:
        return json.loads((output / JOBS).read_bytes())
    except FileNotFoundError:
        return []
    except ValueError as error:
        raise UserError(f"{output / JOBS} is damaged; copy it again, or remove it.") from error
