# SPDX-License-Identifier: GPL-3.0-or-later
"""Run one shot at a time, from a timer: the playblast, then c2r, then the strips."""

import itertools
import tempfile
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import bpy

from .processes import Process
from .shot import Shot, ShotError
from .strips import add_take

POLL_SECONDS = 0.2
LOADING = "Loading the model"


@dataclass
class Status:
    """What the panel shows. `steps` is the running job, which does a little work each time it is advanced."""

    steps: Generator[None] | None = None
    stage: str = ""
    done: float = 0
    messages: list[str] = field(default_factory=list)
    error: str = ""
    is_cancelled: bool = False


status = Status()


def start(shot: Shot) -> None:
    """Begin a job, and return at once."""
    global status
    status = Status(_steps(shot), "Playblast")
    bpy.app.timers.register(advance)


def refuse(reason: str) -> None:
    """Show why a job cannot begin."""
    global status
    status = Status(error=reason)


def advance() -> float | None:
    """Read the job's news. As a timer, return the seconds until the next call, or None when the job is over."""
    if status.steps:
        try:
            next(status.steps)
        except StopIteration:
            status.steps = None
        except Exception as error:  # any that left the timer would end it, and leave the panel waiting for ever
            status.steps, status.error = None, str(error) or repr(error)
    for window in bpy.context.window_manager.windows:
        for area in window.screen.areas:
            if area.type == "PROPERTIES":
                area.tag_redraw()
    return POLL_SECONDS if status.steps else None


@bpy.app.handlers.persistent
def abandon(*_: object) -> None:
    """End any job before its file is closed."""
    global status
    if status.steps:
        status.steps.close()
    status = Status()


def _steps(shot: Shot) -> Generator[None]:
    output = _new_folder(shot.output, bpy.path.clean_name(shot.scene_name))
    try:
        with tempfile.TemporaryDirectory(dir=bpy.app.tempdir) as name:
            scratch = Path(name)
            yield from _run("The playblast", shot.prepare_playblast(scratch), scratch, shot)
            if not status.is_cancelled:
                status.stage, status.done = LOADING, 0
                yield from _run("c2r", shot.generate_command(scratch, output), scratch, shot)
    finally:
        with suppress(OSError):
            output.rmdir()  # if it is empty
    status.messages.append("Cancelled." if status.is_cancelled else f"Done. The takes are in {output}")


def _new_folder(parent: Path, name: str) -> Path:
    """Make `NAME_001` or the next that is free, so that no earlier take is replaced."""
    parent.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        with suppress(FileExistsError):
            (folder := parent / f"{name}_{number:03d}").mkdir()
            break
    return folder


def _run(title: str, command: list[str], scratch: Path, shot: Shot) -> Iterator[None]:
    """Follow a command to its end."""
    process = Process(command, scratch)
    try:
        while True:
            if status.is_cancelled:
                process.stop()
            code = process.popen.poll()
            for event in process.new_events():
                _handle(event, shot)
            if code is not None:
                break
            yield
    finally:
        process.close()
    if code and not status.is_cancelled:
        raise ShotError(status.error or f"{title} stopped with code {code}. {process.last_words()}")


def _handle(event: dict[str, Any], shot: Shot) -> None:
    match event:
        case {"event": "progress", "take": take, "takes": takes, "done": done}:
            status.stage, status.done = f"Take {take} of {takes}", (take - 1 + done) / takes
        case {"event": "progress", "done": done}:
            status.done = done
        case {"event": "output", "take": take, "path": path}:
            scenes = [scene for scene in bpy.data.scenes if scene.session_uid == shot.scene_uid]
            if not scenes:
                raise ShotError(f"The scene was deleted. Its take is in {path}")
            add_take(scenes[0], f"{shot.scene_name} seed {shot.seeds[take - 1]}", Path(path), shot.frames[0])
        case {"event": "message", "text": text}:
            status.messages.append(text)
        case {"event": "error", "text": text} if not status.is_cancelled:
            status.error = text
