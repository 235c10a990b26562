import io

import av
import numpy as np
import pytest
from av.video.reformatter import ColorRange, Colorspace
from hypothesis import given
from hypothesis import strategies as st

from c2r.data.transfer.yuv import pack_yuv, yuv_to_rgb
from c2r.media.frames import crop, resize
from c2r.media.planes import PlanarClip
from c2r.media.reader import read_frames, read_planes
from c2r.media.writer import encode_clip
from c2r.runtime.tensors import to_frames
from tests import tiny

COLOURS = np.uint8([[[230, 20, 30], [20, 200, 40]], [[30, 40, 220], [240, 240, 240]]])
PICTURE = resize(resize(COLOURS, (4, 4)), (128, 96))


def stored(layout, colorspace, levels, turn=0):
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as output:
        stream = output.add_stream("libx264", rate=16, options={"crf": "1"}, width=128, height=96, pix_fmt=layout)
        stream.codec_context.colorspace, stream.codec_context.color_range = colorspace, levels
        stream.set_display_rotation(turn)
        frame = av.VideoFrame.from_ndarray(PICTURE, "rgb24")
        output.mux(stream.encode(frame.reformat(format=layout, dst_colorspace=colorspace, dst_color_range=levels)))
        output.mux(stream.encode())
    return file.getvalue()


@given(
    layout=st.sampled_from(["yuv420p", "yuv444p", "yuv422p10le"]),
    colorspace=st.sampled_from([Colorspace.ITU709, Colorspace.ITU601]),
    levels=st.sampled_from([ColorRange.MPEG, ColorRange.JPEG]),
    turn=st.sampled_from([0, 0, 90, 180]),
    size=st.sampled_from([(128, 96), (96, 64), (45, 63), (160, 90)]),
)
def test_planes_show_what_rgb_shows(layout, colorspace, levels, turn, size):
    video = stored(layout, colorspace, levels, turn)
    expected, planes = crop(next(read_frames(video)), size).astype(int), next(read_planes(video)).crop(size)
    on_device = to_frames(yuv_to_rgb(pack_yuv([planes], 1), size))[0]
    for frame in (planes.rgb(size), on_device):
        assert np.abs(frame - expected).mean() < 3


@pytest.mark.parametrize("colour", COLOURS.reshape(-1, 3).tolist())
def test_a_colour_survives_being_stored_twice(colour):
    video = encode_clip(np.full((2, 32, 48, 3), colour, np.uint8), 16, 10)
    again = encode_clip(PlanarClip(list(read_planes(video))), 16, 10)
    frames = to_frames(yuv_to_rgb(pack_yuv(read_planes(again), 2), (48, 32)))
    assert np.abs(frames - np.array(colour)).max() <= 2


def test_colour_stays_in_its_place():
    frames = tiny.panning_video(0, 2)
    video, slope = encode_clip(frames, 16, 0), np.gradient(frames.astype(float), axis=2)
    for read in (np.stack(list(read_frames(video))), to_frames(yuv_to_rgb(pack_yuv(read_planes(video), 2), tiny.SIZE))):
        shift = ((read - frames.astype(float)) * slope).sum() / np.square(slope).sum()
        assert abs(shift) < 0.05
