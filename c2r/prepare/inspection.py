"""`c2r inspect`: what a set of shards holds, whether it is intact, and what it looks like."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from c2r.console import say
from c2r.data.samples import looks_of
from c2r.data.shards import KINDS, SPLITS, DamagedSample, Sample, ShardReader, num_samples, read_index
from c2r.data.storage import Folder
from c2r.errors import UserError
from c2r.files import require_vacant
from c2r.media.frames import Frame, decode_png
from c2r.media.reader import read_frames
from c2r.media.sheets import strip, write_sheet
from c2r.prepare.engine.integrity import damaged_shards
from c2r.prepare.footage.selection import spread

SHEET_SAMPLES = 16


def inspect(location: str, sheet: Path | None, verify: bool) -> None:
    """Print a description, and write a contact sheet. A shard that is not intact ends it with an error."""
    if sheet:
        if sheet.suffix.lower() != ".png":
            raise UserError(f"{sheet} cannot be written; end its name in .png.")
        require_vacant(sheet)
    index, folder = read_index(location, *KINDS), Folder(location)
    print(describe(index))
    readers = [ShardReader(location, index, split) for split in SPLITS]
    if cells := _cells(readers):
        sheet = sheet or Path("runs/inspect", f"{Path(str(folder)).resolve().name}.png")
        write_sheet(sheet, cells)
        print(f"Contact sheet: {sheet}")
    if verify:
        if bad := damaged_shards(folder, index["shards"]):
            raise UserError(f"{folder}: wrong checksums in {', '.join(bad)}; copy or prepare those again.")
        print(f"Checksums: all {len(index['shards'])} are right")


def describe(index: dict[str, Any]) -> str:
    """Count what an index lists."""
    video = f", {index['num_frames']} frames at {index['fps']:g} fps" if "fps" in index else ""
    lines = [f"{index['kind']}, {index['size'][0]}×{index['size'][1]}{video}"]
    for split in SPLITS:
        shards = [shard for shard in index["shards"] if shard["split"] == split]
        count, size = num_samples(index, split), sum(shard["offsets"][-1] for shard in shards)
        hours = f"{count * index['num_frames'] / index['fps'] / 3600:,.3f} hours, " if video else ""
        scenes = len(index["scenes"][split])
        contents = f"{scenes:,} scenes, {len(shards):,} shards, {decimal(size)}"
        lines.append(f"{split:<6}{count:>9,} samples, {hours}{contents}")
    if index["kind"] == "pairs":
        counts = Counter(look for split in SPLITS for looks in looks_of(index, split) for look in looks)
        lines.append("Looks: " + ", ".join(f"{look} {counts[look]:,}" for look in index["looks"]))
    lines += [f"Skipped {reason}: {count:,}" for reason, count in index.get("skipped", {}).items()]
    return "\n".join(lines)


def _cells(readers: list[ShardReader]) -> list[tuple[str, Frame]]:
    places = [(reader, number) for reader in readers for number in range(len(reader))]
    cells = []
    for reader, number in (places[i] for i in spread(min(SHEET_SAMPLES, len(places)), len(places))):
        try:
            with reader.decoding(number) as sample:
                cells += _cell(sample)
        except DamagedSample as error:
            say(str(error))
    return cells


def _cell(sample: Sample) -> list[tuple[str, Frame]]:
    """Return a sample's label and picture for the contact sheet, or nothing if it holds only tensors."""
    source = json.loads(sample["json"])["source"][-40:]
    if "mp4" in sample:
        frames = [strip([frame]) for frame in read_frames(sample["mp4"])]
        caption = sample.get("txt", b"").decode()
        return [(f"{source}: {caption}", strip([frames[0], frames[len(frames) // 2], frames[-1]]))]
    names = sorted((name for name in sample if name.endswith(".png")), key=lambda name: name != "real.png")
    label = f"{source}: {', '.join(name.split('.')[-2] for name in names)}"
    return [(label, strip([decode_png(sample[name]) for name in names]))] if names else []
