# SPDX-License-Identifier: GPL-3.0-or-later
"""Follow a process without blocking, and without threads, which Blender's Python does not support."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import bpy

SECONDS_TO_STOP = 10


class Process:
    """A command that prints one JSON event a line. Its output goes to files, so that it never waits for a reader."""

    def __init__(self, command: list[str], scratch: Path) -> None:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        self.stdout, self.stderr, self.position = folder / "stdout", folder / "stderr", 0
        self.deadline: float | None = None
        environment = os.environ | ({} if bpy.app.online_access else {"HF_HUB_OFFLINE": "1"})
        with self.stdout.open("wb") as stdout, self.stderr.open("wb") as stderr:
            self.popen = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, env=environment
            )

    def new_events(self) -> Iterator[dict[str, Any]]:
        """Yield the events in the whole lines that were printed since the last call. Other lines are skipped."""
        with self.stdout.open("rb") as file:
            file.seek(self.position)
            text, newline, _ = file.read().rpartition(b"\n")
        self.position += len(text + newline)
        for line in text.splitlines():
            if line.startswith(b'{"event"'):
                yield json.loads(line)

    def last_words(self) -> str:
        """Return the last line of its errors, and copy them all to Blender's console."""
        print(errors := self.stderr.read_text("utf-8", "replace").strip())
        return errors.rpartition("\n")[2]

    def stop(self) -> None:
        """Ask it to end, and return at once. Called again when its time is up, kill it."""
        if self.deadline is None:
            self.deadline = time.monotonic() + SECONDS_TO_STOP
            self.popen.terminate()
        elif time.monotonic() > self.deadline:
            self.popen.kill()

    def close(self) -> None:
        """Stop it, and wait."""
        while self.popen.poll() is None:
            self.stop()
            time.sleep(0.02)
