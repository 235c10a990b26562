"""Uploaded files. Gradio puts each in a folder of its own, and generation wants a sequence's frames in one."""

import hashlib
import os
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from c2r.errors import UserError
from c2r.media.sequences import Pattern, frame_number


def link(file: Path, folder: Path) -> Path:
    """Put a file in a folder, as a hard link if the file system has them, so that a shot is stored once."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        (folder / file.name).hardlink_to(file)
    except FileExistsError:
        pass
    except OSError:
        shutil.copyfile(file, folder / file.name)
    return folder / file.name


def new_folder(uploads: Path) -> Path:
    """Make an empty folder among the uploads."""
    return Path(tempfile.mkdtemp(dir=uploads))


def folder_for(files: Sequence[Path], uploads: Path) -> Path:
    """Name a folder among the uploads for these files. It is the same for as long as they are."""
    identity = [(os.fspath(file), (status := file.stat()).st_size, status.st_mtime_ns) for file in files]
    return uploads / hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]


def shot_name(files: Sequence[str]) -> str:
    """Name a shot after its file, or its frames without their numbers: `sh010.1001.exr` and so on are `sh010`."""
    stem = Path(files[0]).stem
    if len(files) > 1:
        stem = re.sub(r"\d+(\D*)$", r"\1", stem)
    return re.sub(r"[^\w -]+", "_", stem.strip("._- "))[:50] or "shot"


def as_source(files: Sequence[str], uploads: Path, layer: str = "") -> Path:
    """Return the one uploaded file, or a folder of the uploaded frames. `layer` is for EXR files alone."""
    paths = [Path(file) for file in files]
    suffix = f":{layer}" if layer and paths[0].suffix.lower() == ".exr" else ""
    if len(paths) == 1:
        return Path(f"{paths[0]}{suffix}")
    fix = "remove the uploads, and give one video, one image or one sequence of numbered frames"
    if twice := [name for name, count in Counter(path.name for path in paths).items() if count > 1]:
        raise UserError(f"Two uploads are named {twice[0]}; {fix}.")
    sequences = {place[0] if (place := frame_number(path)) else path.name: path.name for path in paths}
    if len(sequences) > 1:
        raise UserError(f"{' and '.join([*sequences.values()][:2])} are not frames of one sequence; {fix}.")
    folder = folder_for(paths, uploads) / shot_name(files)
    for path in paths:
        link(path, folder)
    return Path(f"{Pattern.of_frame(folder / paths[0].name).path}{suffix}") if suffix else folder


def without_folders(message: str, uploads: Path) -> str:
    """Name the uploads in a message as the user knows them."""
    return re.sub(rf"{re.escape(str(uploads))}[/\\]\w+[/\\]", "", message)
