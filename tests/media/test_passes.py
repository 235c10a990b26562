"""A renderer's files: layers of EXR, depth, mattes, DPX, and images of 16 bits."""

import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import OpenEXR
import pytest
from PIL import Image, ImageCms

from c2r.errors import UserError
from c2r.media.sequences import is_pattern, source_exists
from c2r.media.video import OpenVideo

SIZE = (4, 2)
LEFT = np.float32([[1, 1, 0, 0]] * 2)
DISTANCES = np.float32([[2, 2, 70.125, 1e10]] * 2)


def colour(name, light):
    return {f"{name}{component}": np.full((2, 4), light, np.float16) for component in "RGB"}


def write_parts(path, parts, is_multipart=True):
    if is_multipart:
        file = OpenEXR.File([OpenEXR.Part({}, channels, name) for name, channels in parts.items()])
    else:
        file = OpenEXR.File({}, {name: plane for channels in parts.values() for name, plane in channels.items()})
    file.write(str(path))
    return path


def level(source, **options):
    return next(OpenVideo(source, **options).frames(None, SIZE))[0, 0, 0]


def mattes(source):
    return [matte[0].tolist() for matte in OpenVideo(source).mattes(None, SIZE)]


@pytest.mark.parametrize("is_multipart", [False, True])
def test_a_render_gives_its_beauty_a_layer_its_depth_and_a_matte(tmp_path, is_multipart):
    parts = {
        "View.AO": colour("View.AO.", 0.5),
        "View.Combined": colour("View.Combined.", 0.18) | {"View.Combined.A": np.ones((2, 4), np.float16)},
        "View.Depth": {"View.Depth.Z": DISTANCES},
        "View.Hero": {"View.Hero.X": 1 - LEFT},
        "View.CarMatte": {"View.CarMatte.X": LEFT},
    }
    for number in (1001, 1002):
        one = write_parts(tmp_path / f"shot.{number}.exr", parts, is_multipart)
    path = tmp_path / "shot.####.exr"
    assert [level(path), level(path, layer="ao"), level(f"{one}:View.AO"), level(path, layer="View")] == [
        118,
        188,
        188,
        118,
    ]
    assert mattes(path) == [[255, 255, 0, 0]] * 2 and mattes(f"{path}:Hero") == [[0, 0, 255, 255]] * 2
    shot = OpenVideo(path, layer="AO")
    assert shot.has_depth and shot.numbers == range(1001, 1003) and shot.is_rate_assumed
    assert [depth[0].tolist() for depth in shot.depths(None, SIZE)] == [[2, 2, 70.125, np.inf]] * 2
    assert next(shot.depths(None, (2, 1)))[0] == pytest.approx([2, 140.25])
    with pytest.raises(UserError, match=r"no layer Mist.*View\.AO, View\.CarMatte"):
        OpenVideo(path, layer="Mist")


def test_parts_whose_channels_are_plain_go_by_their_own_names(tmp_path):
    path = write_parts(
        tmp_path / "a.exr", {"diffuse": colour("", 0.5), "rgba": colour("", 0.18), "z": {"Z": DISTANCES}}
    )
    assert (level(path), level(path, layer="diffuse")) == (118, 188)
    assert next(OpenVideo(path).depths(None, SIZE))[0, 2] == 70.125


def test_a_cropped_or_overscanned_render_fills_its_display_window(tmp_path):
    windows = {"dataWindow": ((2, -1), (5, 0)), "displayWindow": ((0, 0), (3, 1))}
    OpenEXR.File(windows, {"Y": np.float32([[0] * 4, [0.18, 0.5, 1, 1]])}).write(str(tmp_path / "a.exr"))
    assert next(OpenVideo(tmp_path / "a.exr").frames(None, SIZE))[..., 0].tolist() == [[0, 0, 118, 188], [0] * 4]


def test_a_damaged_exr_and_a_layer_of_a_png_are_refused(tmp_path):
    OpenEXR.File({}, {"Y": np.ones((64, 64), np.float32)}).write(str(path := tmp_path / "a.exr"))
    path.write_bytes(path.read_bytes()[:-20] + bytes(20))
    with pytest.raises(UserError, match=r"a\.exr is damaged"):
        level(path)
    Image.new("RGB", SIZE).save(tmp_path / "a.png")
    with pytest.raises(UserError, match="only EXR"):
        OpenVideo(tmp_path / "a.png", layer="Depth")


def test_a_matte_is_read_by_its_alpha_even_in_a_frame_that_it_fills(tmp_path):
    for number, alpha in enumerate([np.ones((2, 4)), LEFT]):
        Image.fromarray(np.uint8(np.dstack([np.full((2, 4, 3), (90, 0, 0)), 255 * alpha]))).save(
            tmp_path / f"{number}.png"
        )
    assert mattes(tmp_path) == [[255] * 4, [255, 255, 0, 0]]


@pytest.mark.parametrize(
    "pixels",
    [np.uint8(LEFT), np.uint16(LEFT), LEFT > 0, np.uint8(255 * np.dstack([LEFT, 0 * LEFT, 0 * LEFT, LEFT**0]))],
    ids=["0 and 1", "0 and 1 in 16 bits", "one bit", "red on opaque black"],
)
def test_a_matte_without_transparency_is_read_by_its_values(tmp_path, pixels):
    Image.fromarray(pixels).save(tmp_path / "matte.png")
    assert mattes(tmp_path / "matte.png") == [[255, 255, 0, 0]]


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_sixteen_bits_are_read_exactly(tmp_path, suffix, channels):
    pixels = np.random.default_rng(0).integers(0, 2**16, (2, 4, channels), np.uint16)
    pixels[..., 3:] = 65535
    cv2.imwrite(path := tmp_path / f"a{suffix}", pixels)
    image = OpenVideo(path)
    assert image.bit_depth == 16 and (next(image.frames(None, SIZE, 16)) == pixels[..., 2::-1]).all()
    assert next(image.depths(None, SIZE)) == pytest.approx(pixels[..., :3][..., -1] / 65535)


def test_an_srgb_profile_and_wide_pixels_change_no_value(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (2, 4, 3), np.uint8)
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(pixels).save(tmp_path / "1.png", icc_profile=profile, dpi=(36, 72))
    shot = OpenVideo(tmp_path)
    assert (shot.info.size, shot.info.stored_size, shot.info.pixel_aspect, shot.bit_depth) == ((8, 2), SIZE, 2, 8)
    assert np.array_equal(next(shot.frames(None, SIZE)), pixels)


def test_dpx_gives_its_ten_bits_its_rate_and_its_timecode(tmp_path):
    encoder = av.CodecContext.create("dpx", "w")
    encoder.width, encoder.height, encoder.pix_fmt = *SIZE, "gbrp10le"
    [packet] = encoder.encode(av.VideoFrame.from_ndarray(np.full((2, 4, 3), 514, np.uint16), "gbrp10le"))
    (tmp_path / "plain.1.dpx").write_bytes(content := bytes(packet))
    start = int.from_bytes(content[4:8], "little")
    header = bytearray(content[:start].ljust(2048, b"\xff"))
    for code, offset, value in [("<I", 4, 2048), ("<f", 1724, 23.976), ("<I", 1920, 0x01000010)]:
        struct.pack_into(code, header, offset, value)
    for number in (1001, 1002):
        (tmp_path / f"scan.{number}.dpx").write_bytes(header + content[start:])
    scan = OpenVideo(tmp_path / "scan.%04d.dpx")
    assert (scan.info.count, scan.info.fps, scan.timecode) == (2, Fraction(24000, 1001), "01:00:00:10")
    assert next(scan.frames(None, SIZE, 16)) == pytest.approx(514 / 1023 * 65535, abs=2)
    assert OpenVideo(tmp_path / "plain.#.dpx").is_rate_assumed


def test_a_pattern_picks_one_sequence_and_a_file_of_that_name_stays_a_file(tmp_path):
    for name in ("a.0001.png", "a.0002.PNG", "a.003.png", "b.0001.png", "b.0002.png", "take #1.png", "50%done.png"):
        Image.new("RGB", SIZE).save(tmp_path / name)
    assert OpenVideo(tmp_path / "a.####.png").numbers == range(1, 3) and not is_pattern(tmp_path / "take #1.png")
    assert source_exists(tmp_path / "b.%04d.png") and not source_exists(tmp_path / "b.##.png")
    with pytest.raises(UserError, match=r"a\.####\.png, b\.####\.png"):
        OpenVideo(tmp_path)
    with pytest.raises(UserError, match="names no frames"):
        OpenVideo(tmp_path / "c.####.png")
