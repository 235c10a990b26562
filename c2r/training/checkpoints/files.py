"""Checkpoints on disk or behind a URL: written whole, and loaded only if their checksums hold."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO

from c2r.data.seeds import derive_seed
from c2r.data.storage import Folder
from c2r.errors import UserError
from c2r.files import staged

CHECKPOINT_NAME = "last.ckpt"
GIVE_ANOTHER = "copy it again, or give another run's last.ckpt as --ckpt_path"


def read_checkpoint(path: Path, fix: str, name: str | None = None) -> dict[str, Any]:
    """Open one without building any object or reading its tensors. `name` is what the user calls it."""
    try:
        checkpoint = torch.load(path, "cpu", weights_only=True, mmap=True)
        return checkpoint | {"global_step": int(checkpoint["global_step"])}
    except Exception as error:  # torch raises several kinds
        fault = "is damaged, is no checkpoint, or holds more than weights" if path.is_file() else "is not a file"
        raise UserError(f"{name or path} {fault}; {fix}.") from error


def verify_checksums(path: Path, fix: str, name: str | None = None) -> None:
    """A checkpoint is a zip file with a CRC for each tensor, which `torch.load` does not check."""
    try:
        with zipfile.ZipFile(path) as archive:
            if member := archive.testzip():
                raise zipfile.BadZipFile(member)
    except (zipfile.BadZipFile, EOFError, NotImplementedError, UnicodeDecodeError) as error:
        raise UserError(f"{name or path} is damaged (a checksum is wrong); {fix}.") from error


def checkpoint_id(path: Path) -> int:
    """Identify a checkpoint by its content, wherever it has been copied."""
    with zipfile.ZipFile(path) as archive:
        return derive_seed(*(member.CRC for member in archive.infolist()))


@contextmanager
def checked_checkpoint(name: str) -> Iterator[Path]:
    """Yield a path or a URL as an undamaged file that holds only weights.

    Given a URL, Lightning would unpickle anything, and take an earlier download of the same base name for it.
    """
    with ExitStack() as stack:
        path = Path(name).absolute()  # Lightning takes a path that starts with `http` for a URL
        folder, base_name = Folder.holding(name)
        if folder.is_remote:
            path = Path(stack.enter_context(TemporaryDirectory()), CHECKPOINT_NAME)
            with suppress(FileNotFoundError):
                folder.copy(base_name, path)
        read_checkpoint(path, GIVE_ANOTHER, name)
        verify_checksums(path, GIVE_ANOTHER, name)
        yield path


class CheckedCheckpointIO(TorchCheckpointIO):
    """Lightning's own writer fills a file in /tmp and copies it over, so a kill can leave half a checkpoint."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        if Folder(path).is_remote:
            super().save_checkpoint(checkpoint, path, storage_options)
            return
        with staged(Path(path)) as partial, partial.open("wb") as file:
            torch.save(checkpoint, file)
            file.flush()
            os.fsync(file.fileno())

    def load_checkpoint(self, path: Any, *arguments: Any, **options: Any) -> dict[str, Any]:
        with checked_checkpoint(str(path)) as file:
            return super().load_checkpoint(file, *arguments, **options)
