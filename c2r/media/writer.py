"""Write H.264 video, converted to and tagged as BT.709, which browsers and editors play; or PNG frames."""

import io
import json
import re
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.container import OutputContainer
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

from c2r.errors import UserError
from c2r.files import require_vacant, staged, write_json
from c2r.media.frames import Frame, encode_png
from c2r.media.planes import PlanarClip, from_pixels, to_bt709
from c2r.media.sound import SoundCopier, sound_layout

CONTAINERS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}
RECORD, SOUND = "generated.json", "sound.m4a"
"""The files beside the frames in a generated folder: how they were made, and their sound."""

FAST_TUNING, FAST_CRF_OFFSET = "cabac=0:bframes=0:weightp=0:subme=1:me=dia:partitions=i8x8,i4x4", 1
"""x264 settings that encode in a third of the time and decode in half, and what they add to `crf` at equal quality."""


def container_for(path: Path) -> str:
    """Name the container format that a file's suffix asks for."""
    if path.suffix.lower() not in CONTAINERS:
        raise UserError(f"{path} cannot be written; end its name in one of {', '.join(CONTAINERS)}.")
    return CONTAINERS[path.suffix.lower()]


def write_video(
    path: Path,
    frames: Iterable[Frame],
    fps: float | Fraction,
    crf: int = 14,
    sound: Path | None = None,
    record: dict[str, Any] | None = None,
    overwrite: bool = True,
) -> None:
    """Write frames as they arrive, with the sound of the file `sound`. The file appears only when it is complete.

    `record` goes into the comment tag, as JSON.
    """
    container = container_for(path)
    options = {} if container == "matroska" else {"movflags": "+faststart"}  # plays before it has all arrived
    with (
        staged(path, overwrite) as partial,
        av.open(f"file:{partial}", "w", container, container_options=options) as output,
    ):
        if record:
            text = json.dumps(record, ensure_ascii=False)
            output.metadata["comment"] = text.encode(errors="backslashreplace").decode()
        _encode(output, frames, fps, crf, "yuv420p", sound)


def write_frames(
    folder: Path,
    frames: Iterable[Frame],
    fps: float | Fraction,
    sound: Path | None,
    record: dict[str, Any],
    overwrite: bool = True,
) -> None:
    """Write `000001.png` and so on, with the record and any sound beside them. The folder appears whole."""
    require_frame_folder(folder)
    with staged(folder, overwrite) as partial:
        write_json(partial / RECORD, record | {"fps": float(fps)})
        number = 0
        for number, frame in enumerate(frames, 1):
            (partial / f"{number:06d}.png").write_bytes(encode_png(frame))
        if sound and (layout := sound_layout(sound)):
            with av.open(f"file:{partial / SOUND}", "w", "mp4") as output:
                copier = SoundCopier(sound, layout, output)
                copier.write_until(number / Fraction(fps))
                copier.finish()
        require_frame_folder(folder)  # again: generating takes hours, and files may have been added meanwhile
        if overwrite and folder.exists():  # into the scratch folder, which goes once the new frames are in place
            folder.resolve().rename(partial.with_name(f"{partial.name}.replaced"))


def require_frame_folder(folder: Path) -> None:
    """Refuse to replace a folder that holds anything but what `write_frames` wrote."""
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
    if RECORD not in names or not all(re.fullmatch(r"\d{6,}\.png", name) for name in names - {RECORD, SOUND}):
        require_vacant(folder, "it holds other files than generated frames, so choose another output")


def encode_video(
    frames: Iterable[Frame], fps: float | Fraction, crf: int = 14, full_chroma: bool = False, tuning: str = ""
) -> bytes:
    """Return the content of an MP4 file. `full_chroma` keeps colour edges sharp, but browsers will not play it."""
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as output:
        _encode(output, frames, fps, crf, "yuv444p" if full_chroma else "yuv420p", tuning=tuning)
    return file.getvalue()


def encode_clip(frames: Iterable[Frame], fps: float, crf: int) -> bytes:
    """Like `encode_video`, at the same quality, for a file that is quick to write and to train on."""
    return encode_video(frames, fps, crf and crf + FAST_CRF_OFFSET, tuning=FAST_TUNING)


def _encode(
    output: OutputContainer,
    frames: Iterable[Frame],
    fps: float | Fraction,
    crf: int,
    layout: str,
    sound: Path | None = None,
    tuning: str = "",
) -> None:
    rate = Fraction(fps).limit_denominator(1001)
    # Without `cpu-independent`, x264's AVX-512 code gives other bytes from run to run at some sizes.
    options = {"crf": str(crf), "preset": "veryfast", "x264-params": f"cpu-independent=1:{tuning}"}
    stream = output.add_stream("libx264", rate=rate, options=options)
    codec = stream.codec_context
    codec.pix_fmt = layout
    codec.colorspace, codec.color_range = Colorspace.ITU709, ColorRange.MPEG
    codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
    reformatter = VideoReformatter()
    copier = SoundCopier(sound, channels, output) if sound and (channels := sound_layout(sound)) else None
    for index, frame in enumerate(map(from_pixels, frames.planes if isinstance(frames, PlanarClip) else frames)):
        if index == 0:  # 4:2:0 needs even sides
            codec.width, codec.height = (side + side % 2 for side in (frame.width, frame.height))
        frame = to_bt709(frame, (codec.width, codec.height), layout, reformatter)
        frame.pts = index
        output.mux(stream.encode(frame))
        if copier:
            copier.write_until((index + 1) / rate)
    output.mux(stream.encode())
    if copier:
        copier.finish()
