"""Open a file with FFmpeg, safely, and turn its failures into one line."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import av
from av.container import InputContainer

from c2r.errors import UserError
from c2r.media.frames import Size

VIDEO_SUFFIXES = frozenset(
    {".3g2", ".3gp", ".apng", ".asf", ".avi", ".dv", ".f4v", ".flv", ".gif", ".m2t", ".m2ts", ".m2v", ".m4v", ".mkv"}
    | {".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".qt", ".ts", ".vob", ".webm", ".wmv", ".y4m"}
)
MAX_PIXELS = 8192 * 8192
"""The most pixels that one picture may have."""

_EXPORT = "export it as H.264 or PNG"


def name_of(source: Path | bytes) -> str:
    """Name a file, or a video in memory, for an error message."""
    return "The video" if isinstance(source, bytes) else str(source)


def require_small(name: str, size: Size) -> None:
    """Refuse a picture of more than `MAX_PIXELS`, before it is decoded."""
    if size[0] * size[1] > MAX_PIXELS:
        raise UserError(f"{name} is {size[0]}×{size[1]}; scale it to 8192×8192 or less.")


@contextmanager
def opened(source: Path | bytes) -> Iterator[InputContainer]:
    """Open a video or an image, or its content."""
    name, codec = name_of(source), None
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
                    raise UserError(f"{name} is in a codec that FFmpeg cannot read; {_EXPORT}.")
                if stream.disposition & av.stream.Disposition.dependent:
                    raise UserError(f"{name} is stored in tiles, as HEIC photos are, which c2r cannot read; {_EXPORT}.")
                require_small(name, (codec.width, codec.height))
                yield container
    except EOFError as error:
        raise UserError(f"{name} has no picture in it; give a video or an image.") from error
    except av.FFmpegError as error:
        if codec:
            fault = f"has {codec.name} that FFmpeg cannot decode ({error.strerror}); if it opens elsewhere, {_EXPORT}"
        elif isinstance(source, bytes) or source.suffix.lower() in VIDEO_SUFFIXES:
            fault = f"is damaged or is not a video ({error.strerror}); export it again"
        else:
            fault = f"is not a video or image that c2r can read; if it opens elsewhere, {_EXPORT}"
        raise UserError(f"{name} {fault}.") from error
    except OSError as error:
        raise UserError(f"{name} cannot be read ({error.strerror}); check its permissions and its disk.") from error


def decoder_for(stream: av.VideoStream) -> av.VideoCodecContext:
    """Return the stream's decoder or, for WebM with transparency, libvpx: FFmpeg's own VP8 and VP9 drop alpha."""
    library = {"vp8": "libvpx", "vp9": "libvpx-vp9"}.get(stream.codec_context.name)
    if library and any(key.lower() == "alpha_mode" and value == "1" for key, value in stream.metadata.items()):
        codec = cast(av.VideoCodecContext, av.CodecContext.create(library, "r"))
        codec.colorspace, codec.color_range = stream.codec_context.colorspace, stream.codec_context.color_range
        return codec
    return stream.codec_context
