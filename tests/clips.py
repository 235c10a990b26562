"""Videos made and taken apart without the reader and writer under test."""

import json
from fractions import Fraction

import av
import numpy as np

CODECS = {
    ".mp4": ("libx264", "yuv420p", "aac"),
    ".mov": ("prores_ks", "yuv422p10le", "pcm_s16le"),
    ".mkv": ("libx264", "yuv420p", "flac"),
    ".webm": ("libvpx-vp9", "yuv420p", "libopus"),
    ".avi": ("mjpeg", "yuvj420p", "pcm_s16le"),
    ".gif": ("gif", "rgb8", None),
}


def numbered(count):
    """Frames whose grey level is eight times their number."""
    return [np.full((16, 16, 3), 8 * i, np.uint8) for i in range(count)]


def numbers(frames):
    return [round(frame.mean() / 8) for frame in frames]


def write(path, frames, fps, sound=None, delay=0):
    """`sound` has 48,000 samples a second, and starts `delay` seconds after the picture."""
    picture, layout, voice = CODECS[path.suffix.lower()]
    options = {"movflags": "+faststart"} if path.suffix in (".mp4", ".mov") else {}
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", container_options=options) as output:
        track = None if sound is None else output.add_stream(voice, rate=48_000, layout="mono")
        packets = []
        if len(frames):
            height, width = frames[0].shape[:2]
            stream = output.add_stream(picture, rate=fps, width=width, height=height, pix_fmt=layout)
            for number, pixels in enumerate(frames, round(max(0, -delay) * fps)):
                frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
                frame.pts = number
                packets += stream.encode(frame)
            packets += stream.encode()
        for first in range(0, len(sound), 4800) if track else ():
            piece = av.AudioFrame.from_ndarray(np.float32([sound[first : first + 4800]]), "fltp", "mono")
            piece.sample_rate, piece.time_base = 48_000, Fraction(1, 48_000)
            piece.pts = first + round(max(0, delay) * 48_000)
            packets += track.encode(piece)
        output.mux(packets + (track.encode() if track else []))
    return path


def sound_of(path):
    with av.open(path) as container:
        assert container.streams.audio[0].codec_context.name == "aac"
        return np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])


def record_of(path):
    with av.open(f"file:{path}") as container:
        return json.loads({key.lower(): value for key, value in container.metadata.items()}["comment"])
