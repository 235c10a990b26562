"""Tell from a file's own structure that its end is missing, in formats where decoders just stop early."""

import os
import struct
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO
from uuid import UUID

from c2r.errors import UserError

EXR_MAGIC = b"v/1\x01"
_EXR_MULTIPART = 0x10
_ASF_HEADER = UUID("75b22630-668e-11cf-a6d9-00aa0062ce6c").bytes_le
_ASF_FILE_PROPERTIES = UUID("8cabdca1-a947-11cf-8ee4-00c00c205365").bytes_le


def require_whole(path: Path) -> None:
    """Refuse a GIF, AVI, WebP, WMV, Ogg, AVIF or EXR that is cut short."""
    if path.is_file():
        with suppress(OSError), path.open("rb") as file:  # the readers report a file that cannot be opened
            if _is_truncated(file, path.stat().st_size):
                raise UserError(f"{path} is cut short; copy or export it again.")


def _is_truncated(file: BinaryIO, size: int) -> bool:
    head = file.read(2**16)
    if head.startswith(b"GIF8"):
        return not _reaches_gif_trailer(file)
    if head.startswith(b"RIFF"):
        return size < int.from_bytes(head[4:8], "little") + 8 < 2**32  # an AVI written to a pipe has all bits set
    if head.startswith(_ASF_HEADER) and (start := head.find(_ASF_FILE_PROPERTIES)) > 0:
        return size < int.from_bytes(head[start + 40 : start + 48], "little")
    if head[4:11] == b"ftypavi" and (start := head.find(b"mdat") - 4) > 0:
        return size < start + int.from_bytes(head[start : start + 4])
    if head.startswith(b"OggS"):  # the last page lists the lengths of its segments
        file.seek(max(0, size - 2**16))
        page = file.read().rpartition(b"OggS\0")[2]
        return len(page) < 22 or len(page) < 22 + page[21] + sum(page[22 : 22 + page[21]])
    if head.startswith(EXR_MAGIC):
        try:
            return size < _exr_size(file)
        except (struct.error, OverflowError, ValueError):
            return True
    return False


def _exr_size(file: BinaryIO) -> int:
    """Pass the headers and the table of offsets, and find where the last chunk of pixels ends."""

    def number(code: str) -> int:
        return int(struct.unpack(code, file.read(struct.calcsize(code)))[0])

    def name() -> bytes:
        return bytes(iter(lambda: number("B"), 0))

    def skip_header() -> set[bytes]:
        kinds = set()
        while name():
            kinds.add(name())
            file.seek(number("<I"), os.SEEK_CUR)
        return kinds

    file.seek(5)
    is_multipart = bool(number("<Bxx") & _EXR_MULTIPART)
    kinds = skip_header()
    while is_multipart and (more := skip_header()):
        kinds &= more  # if only some parts are tiled, a tile's row is misread as a size, too small to matter
    first = last = number("<Q")
    while file.tell() < first:
        offset = number("<Q")
        first, last = min(first, offset), max(last, offset)
    if not first:
        raise ValueError("the table is filled in only when the file is closed")
    file.seek(last + 4 * is_multipart + (16 if b"tiledesc" in kinds else 4))
    return number("<I") + file.tell()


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
