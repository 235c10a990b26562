"""Turn finished jobs into the output folder. Every step is safe to repeat after the process is killed."""

import base64
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from c2r.data.shards import ShardReader, Split, write_index, write_tar
from c2r.errors import UserError
from c2r.files import clear_leftovers, write_json
from c2r.media.frames import decode_png
from c2r.media.sheets import write_sheet
from c2r.prepare.engine.duplicates import find_duplicates
from c2r.prepare.engine.jobs import Plan, Skipped, say_skipped
from c2r.prepare.engine.workspace import clear, read_record

SKIPPED = "skipped.txt"
JOBS = "jobs.json"
"""Lists each job's `shard`, the `duplicates` left out of it, and the stamps of its `sources`."""
PREVIEWS_PER_SHEET = 24


def assemble(plan: Plan, digest: str, work: Path, output: Path) -> None:
    """Drop duplicates, gather the shards, index them, and move the whole to `output`."""
    records = [read_record(work, number) for number in range(len(plan.jobs))]
    skipped = [*plan.skipped, *(Skipped(*pair) for record in records for pair in record["skipped"])]
    skipped += _mark_duplicates(records)
    counts = Counter(item.reason for item in skipped)
    if not any(record["samples"] for record in records):
        clear(work, digest, was_used=True)
        first = f" The first: {skipped[0].detail}" if skipped else ""
        raise UserError(f"Nothing could be used ({_by_reason(counts)}); add footage that is long enough.{first}")

    folder = work / "output"
    folder.mkdir(exist_ok=True)
    shards: list[dict[str, Any]] = []
    jobs: list[dict[str, Any]] = []
    scenes: dict[Split, set[str]] = defaultdict(set)
    numbers: Counter[str] = Counter()
    for number, (job, record) in enumerate(zip(plan.jobs, records, strict=True)):
        name, duplicates = None, [i for i, sample in enumerate(record["samples"]) if "is_duplicate" in sample]
        if kept := [sample for sample in record["samples"] if "is_duplicate" not in sample]:
            name = f"{job.split}-{numbers[job.split]:06d}.tar"
            shards.append(place_shard(plan, number, record, duplicates, work, folder / name))
            scenes[job.split] |= {sample["scene"] for sample in kept}
            numbers[job.split] += 1
        jobs.append({"shard": name, "duplicates": duplicates, "sources": record.get("sources")})
    write_json(folder / JOBS, jobs)
    _write_sheets(records, work, folder)
    if skipped:
        lines = (" ".join(f"{item.reason}: {item.detail}".split()) + "\n" for item in skipped)
        (folder / SKIPPED).write_text("".join(lines), encoding="utf-8", errors="replace")
    say_skipped(skipped)
    write_index(folder, shards, scenes, plan.settings | {"recipe": digest, "skipped": dict(counts.most_common())})
    clear_leftovers(folder)
    folder.replace(output)


def summary(index: dict[str, Any], output: Path) -> str:
    """Say what was kept and what was skipped."""
    count = sum(shard["count"] for shard in index["shards"])
    scenes = ", ".join(f"{len(names)} {split}" for split, names in index["scenes"].items())
    kept = f"Kept {count} {'clips' if index['kind'] == 'cache' else index['kind']} in {output} (scenes: {scenes})."
    return f"{kept} Skipped {_by_reason(index['skipped'])}; {SKIPPED} there lists them." if index["skipped"] else kept


def _by_reason(counts: dict[str, int]) -> str:
    return ", ".join(f"{reason}: {count}" for reason, count in counts.items()) or "no scene is in the wanted splits"


def _mark_duplicates(records: list[dict[str, Any]]) -> list[Skipped]:
    signed = [sample for record in records for sample in record["samples"] if sample["signature"]]
    originals = find_duplicates([base64.b64decode(sample.pop("signature")) for sample in signed])
    for copy in originals:
        signed[copy]["is_duplicate"] = True
    return [
        Skipped("duplicates", f"a sample of {signed[copy]['scene']} repeats one of {signed[original]['scene']}")
        for copy, original in originals.items()
    ]


def place_shard(
    plan: Plan, number: int, record: dict[str, Any], duplicates: list[int], work: Path, target: Path
) -> dict[str, Any]:
    """Move a job's shard to `target` or, if it has duplicates, copy the rest. Return its entry in the index."""
    tar, entry = work / f"{number:06d}.tar", record["entry"]
    kept = [i for i in range(entry["count"]) if i not in duplicates]
    if duplicates:
        reader = ShardReader(work, {"shards": [entry | {"file": tar.name, "split": "train"}]}, "train")
        entry = write_tar(target, (reader[i] for i in kept), tar.stem)
    elif not target.exists():
        tar.replace(target)
    lacks = _missing_looks(plan.settings.get("looks", []), [record["samples"][i] for i in kept])
    return {"file": target.name, "split": plan.jobs[number].split, **entry, **lacks}


def _missing_looks(looks: list[str], samples: list[dict[str, Any]]) -> dict[str, Any]:
    lacks = {look: [i for i, s in enumerate(samples) if f"look.{look}.png" not in s["files"]] for look in looks}
    return {"lacks": {look: numbers for look, numbers in lacks.items() if numbers}} if any(lacks.values()) else {}


def _write_sheets(records: list[dict[str, Any]], work: Path, folder: Path) -> None:
    sheets = defaultdict(list)
    for sheet, label, name in (preview for record in records for preview in record["exhibits"]):
        sheets[sheet].append((label, name))
    for sheet, cells in sheets.items():
        some = cells[:: -(-len(cells) // PREVIEWS_PER_SHEET)]
        write_sheet(folder / f"{sheet}.png", [(label, decode_png((work / name).read_bytes())) for label, name in some])
