"""Tell from a file's own structure that its end is missing, in formats where decoders just stop early."""

import os
from pathlib import Path
from typing import BinaryIO
from uuid import UUID

_ASF_HEADER = UUID("75b22630-668e-11cf-a6d9-00aa0062ce6c").bytes_le
_ASF_FILE_PROPERTIES = UUID("8cabdca1-a947-11cf-8ee4-00c00c205365").bytes_le


def is_truncated(path: Path) -> bool:
    """Check a GIF for its trailer, and an AVI, WebP or WMV against the size in its header."""
    with path.open("rb") as file:
        head, size = file.read(2**16), path.stat().st_size
        if head.startswith(b"GIF8"):
            return not _reaches_gif_trailer(file)
    if head.startswith(b"RIFF"):
        return size < int.from_bytes(head[4:8], "little") + 8 < 2**32  # an AVI written to a pipe has all bits set
    if head.startswith(_ASF_HEADER) and (start := head.find(_ASF_FILE_PROPERTIES)) > 0:
        return size < int.from_bytes(head[start + 40 : start + 48], "little")
    return False


def _reaches_gif_trailer(file: BinaryIO) -> bool:
    def skip_palette(flags: bytes) -> None:
        if flags and flags[0] & 0x80:
            file.seek(6 << (flags[0] & 7), os.SEEK_CUR)

    file.seek(0)
    skip_palette(file.read(13)[10:])
    while (kind := file.read(1)) not in (b"", b";"):
        if kind == b",":  # a frame
            skip_palette(file.read(9)[8:])
        elif kind != b"!":  # neither that nor an extension, but padding
            continue
        file.read(1)
        while length := int.from_bytes(file.read(1)):
            file.seek(length, os.SEEK_CUR)
    return kind == b";"
