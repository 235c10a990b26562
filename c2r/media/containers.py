"""Open a file with FFmpeg, safely, and turn its failures into one line."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.container import InputContainer

from c2r.errors import UserError

MAX_PIXELS = 8192 * 8192
"""In one picture."""


def name_of(source: Path | bytes) -> str:
    """Say what a message is about."""
    return "The video" if isinstance(source, bytes) else str(source)


@contextmanager
def opened(source: Path | bytes) -> Iterator[InputContainer]:
    """Open a video or an image, or its content."""
    name = name_of(source)
    if isinstance(source, Path) and not source.is_file():
        raise UserError(f"{source} is not a file; give the path of a video or an image.")
    try:
        # FFmpeg would read a file name as a URL or a frame-number pattern, so it gets the open file.
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
            if not file.read(1):
                raise EOFError
            file.seek(0)
            # With no protocol allowed, a playlist that poses as a video cannot open other files or addresses.
            with av.open(file, "r", container_options={"protocol_whitelist": "none"}) as container:
                stream = next(iter(container.streams.video), None)
                if stream is None or stream.disposition & av.stream.Disposition.attached_pic:  # an album's cover
                    raise EOFError
                if (codec := stream.codec_context) is None:
                    raise UserError(f"{name} is in a codec that FFmpeg cannot read; export it as H.264.")
                if codec.width * codec.height > MAX_PIXELS:
                    raise UserError(f"{name} is {codec.width}×{codec.height}; scale it to 8192×8192 or less.")
                yield container
    except EOFError as error:
        raise UserError(f"{name} has no picture in it; give a video or an image.") from error
    except av.FFmpegError as error:
        raise UserError(f"{name} is damaged or is not a video ({error.strerror}); export it again.") from error
