"""Write H.264 or ProRes, converted to and tagged as BT.709, which browsers and editors play; or an image sequence."""

import io
import itertools
import json
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.container import OutputContainer
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

from c2r.console import say_once
from c2r.errors import UserError
from c2r.files import staged
from c2r.media.decoding.exr import Exr
from c2r.media.decoding.pictures import Pixels
from c2r.media.delivery import CODECS, CONTAINERS, Codec, Delivery, codec_for
from c2r.media.encoding.frame_files import staged_folder, staged_pattern
from c2r.media.encoding.sound import SoundCopier, copy_sound
from c2r.media.encoding.stills import exr_frame, linear_light, png_frame
from c2r.media.frames import Frame, to_bit_depth
from c2r.media.planes import PlanarClip, from_pixels, to_bt709
from c2r.media.rates import exact_rate, timecode_after
from c2r.media.sequences import Pattern, is_pattern

CLIP_TUNING = (
    "scenecut=0:b-adapt=0:pbratio=1.8:"  # with a constant quantiser, x264 needs no look ahead
    "me=dia:subme=2:partitions=i8x8,i4x4:psy=0:dct-decimate=0:"
    "cabac=0:weightp=0:threads=2:sliced-threads=0"  # a fixed number of threads gives every machine the same bytes
)
"""x264 settings for training clips: near the size of its `veryfast` preset, and quicker to encode and decode."""
CLIP_QP_OFFSET, MAX_QP_WITHOUT_BLOCKS = 1, 18
"""What they add to `crf` for equal quality, and the quantiser up to which deblocking gains under 0.1 dB."""
_PLAIN = Delivery()


def write_video(
    path: Path,
    frames: Iterable[Pixels],
    fps: float | Fraction,
    crf: int = 14,
    sound: Path | None = None,
    record: dict[str, Any] | None = None,
    overwrite: bool = True,
    codec: str | None = None,
    delivery: Delivery = _PLAIN,
) -> None:
    """Write frames as they arrive, with the sound of the file `sound`. The file appears only when it is complete.

    `record` goes into the comment tag, as JSON. `crf` is H.264's quality.
    """
    settings, container = codec_for(path, codec), CONTAINERS[path.suffix.lower()]
    options = {} if container == "matroska" else {"movflags": "+faststart"}  # plays before it has all arrived
    with (
        staged(path, overwrite) as partial,
        av.open(f"file:{partial}", "w", container, container_options=options) as output,
    ):
        if record:
            text = json.dumps(record, ensure_ascii=False)
            output.metadata["comment"] = text.encode(errors="backslashreplace").decode()
        _encode(output, frames, fps, _h264(crf) if settings is CODECS["h264"] else settings, sound, delivery)


def write_frames(
    path: Path,
    frames: Iterable[Pixels],
    fps: float | Fraction,
    sound: Path | None,
    record: dict[str, Any],
    overwrite: bool = True,
    delivery: Delivery = _PLAIN,
    originals: Iterable[Path] = (),
    layer: str | None = None,
) -> None:
    """Write the files of a pattern, or a folder of `000001.png` and so on, with the record and any sound beside them.

    `originals` are the EXR files that the frames keep pixels of, and `layer` is the layer of those that was read.
    """
    require_sequence_format(path)
    rate, timecode, sources, count = exact_rate(fps), delivery.timecode, iter(originals), 0
    record = record | {"fps": float(rate)} | ({"timecode": timecode} if timecode else {})
    with (
        staged_pattern(Pattern(path), record, overwrite) if is_pattern(path) else staged_folder(path, record, overwrite)
    ) as pattern:
        for frame, number in zip(frames, itertools.count(delivery.first_number, delivery.number_step)):
            if path.suffix.lower() == ".exr":
                light = linear_light(frame, Exr(source) if (source := next(sources, None)) else None, layer)
                content = exr_frame(light, delivery.pixel_aspect, rate, timecode_after(timecode or "", count, rate))
            else:
                content = png_frame(frame, delivery.pixel_aspect)
            pattern.file(number).write_bytes(content)
            count += 1
        if sound:
            copy_sound(sound, pattern.sounds[delivery.all_sound], count / rate, delivery)


def require_sequence_format(path: Path, codec: str | None = None) -> None:
    """Refuse a folder or a pattern that asks for what sequences are not written in."""
    if codec:
        raise UserError(f"{path} is a sequence of images, which has no codec; for {codec}, end the name in .mov.")
    if path.suffix.lower() not in ("", ".png", ".exr"):
        raise UserError(f"{path} cannot be written; end a sequence's name in .png or .exr.")


def encode_video(
    frames: Iterable[Frame], fps: float | Fraction, crf: int = 14, full_chroma: bool = False, tuning: str = ""
) -> bytes:
    """Return the content of an MP4 file. `full_chroma` keeps colour edges sharp, but browsers will not play it."""
    file, codec = io.BytesIO(), _h264(crf, tuning)
    with av.open(file, "w", "mp4") as output:
        _encode(output, frames, fps, codec._replace(layout="yuv444p") if full_chroma else codec)
    return file.getvalue()


def encode_clip(frames: Iterable[Frame], fps: float, crf: int) -> bytes:
    """Like `encode_video`, at the same quality, for a file that is quick to write and to train on."""
    qp = crf and crf + CLIP_QP_OFFSET
    return encode_video(frames, fps, crf, tuning=f"{CLIP_TUNING}:qp={qp}:no-deblock={int(qp <= MAX_QP_WITHOUT_BLOCKS)}")


def _h264(crf: int, tuning: str = "") -> Codec:
    # Without `cpu-independent`, x264's AVX-512 code gives other bytes from run to run at some sizes.
    options = {"crf": str(crf), "preset": "veryfast", "x264-params": f"cpu-independent=1:{tuning}"}
    return CODECS["h264"]._replace(options=options)


def _encode(
    output: OutputContainer,
    frames: Iterable[Pixels],
    fps: float | Fraction,
    settings: Codec,
    sound: Path | None = None,
    delivery: Delivery = _PLAIN,
) -> None:
    rate, reformatter, is_h264 = exact_rate(fps), VideoReformatter(), settings.encoder == "libx264"
    stream = output.add_stream(settings.encoder, rate=rate, options=settings.options)
    assert isinstance(stream, av.VideoStream)
    codec = stream.codec_context
    codec.pix_fmt = settings.layout
    codec.colorspace, codec.color_range = Colorspace.ITU709, ColorRange.MPEG
    codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
    if delivery.pixel_aspect != 1:
        codec.sample_aspect_ratio = delivery.pixel_aspect
    if delivery.timecode:
        stream.metadata["timecode"] = delivery.timecode
    copier = SoundCopier(sound, output, delivery, is_master=not is_h264)
    for index, frame in enumerate(_pictures(frames, settings.bit_depth)):
        if index == 0:  # 4:2:0 needs even sides
            codec.width, codec.height = (side + (is_h264 and side % 2) for side in (frame.width, frame.height))
            if delivery != _PLAIN and (codec.width, codec.height) != (frame.width, frame.height):
                size = f"{codec.width}×{codec.height}, not {frame.width}×{frame.height}"
                say_once(f"H.264 has no odd sides, so the video is {size}; ProRes, PNG and EXR keep any size.")
        frame = to_bt709(frame, (codec.width, codec.height), settings.layout, reformatter)
        frame.pts = index
        output.mux(stream.encode(frame))
        copier.write_until((index + 1) / rate)
    output.mux(stream.encode())
    copier.finish()


def _pictures(frames: Iterable[Pixels], bit_depth: int) -> Iterator[av.VideoFrame]:
    if isinstance(frames, PlanarClip):
        return map(from_pixels, frames.planes)
    return (from_pixels(to_bit_depth(frame, bit_depth)) for frame in frames)
