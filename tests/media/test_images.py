"""Stills and animated images, as a viewer shows them."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

from c2r.errors import UserError
from c2r.media.decoding.pixels import BACKGROUND
from c2r.media.reader import probe, read_frames, read_planes
from c2r.media.sequences import animations, open_folder
from c2r.media.video import OpenVideo
from tests import clips

RED, GREY = (200, 40, 40), (BACKGROUND,) * 3
NOISE = np.random.default_rng(0).integers(0, 256, (6, 32, 48, 3), np.uint8)


def first_frame(path, **options):
    return next(read_frames(path, **options)).astype(int)


def animate(path, frames, duration=100):
    first, *rest = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=rest, duration=duration, lossless=True)
    return path


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(tmp_path, suffix, orientation):
    image = Image.new("RGB", (32, 16))
    image.paste("white", (0, 0, 8, 8))
    image.getexif()[274] = orientation
    image.save(path := tmp_path / f"a{suffix}", exif=image.getexif().tobytes())
    expected = ImageOps.exif_transpose(image)
    assert probe(path).size == expected.size and np.abs(first_frame(path) - expected).mean() < 4


def test_faulty_metadata_does_not_stop_a_picture(tmp_path):
    Image.new("RGB", (8, 8), RED).save(tmp_path / "a.png", exif=b"Exif\0\0nonsense", icc_profile=b"nonsense")
    assert (first_frame(tmp_path / "a.png") == RED).all()


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
@pytest.mark.parametrize(("dpi", "width"), [((36, 72), 216), ((72, 36), 54), ((300, 300), 108), ((300, 1), 108)])
def test_half_the_density_is_twice_the_width(tmp_path, suffix, dpi, width):
    """Blender writes 36×72 dpi for a pixel aspect of 2."""
    Image.new("RGB", (108, 90)).save(path := tmp_path / f"1{suffix}", dpi=dpi)
    assert probe(open_folder(tmp_path, 24)).size == first_frame(path).shape[1::-1] == (width, 90)


def test_a_pixel_aspect_without_a_unit_is_read_as_ffmpeg_writes_it(tmp_path):
    write_deep_png(tmp_path / "a.png", [[0] * 3] * 8, b"pHYs" + struct.pack(">IIB", 2, 1, 0))
    assert probe(tmp_path / "a.png").size == (16, 1)


@pytest.mark.parametrize("chunk", [b"cICP\x09\x10\0\1", b"tRNS" + bytes(6)])
@pytest.mark.parametrize(("unit", "width"), [(1, 16), (0, 4)])
def test_a_png_that_ffmpeg_decodes_has_the_same_pixel_aspect(tmp_path, chunk, unit, width):
    write_deep_png(path := tmp_path / "a.png", [[9] * 3] * 8, chunk, b"pHYs" + struct.pack(">IIB", 1417, 2834, unit))
    assert probe(path).size == first_frame(path).shape[1::-1] == (width, 1)


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [(suffix, "RGBA") for suffix in (".png", ".webp", ".tif", ".tga", ".avif", ".bmp", ".gif", ".jp2")]
    + [(".png", "LA"), (".tif", "LA"), (".tga", "LA"), (".png", "P"), (".tif", "PA")],
)
def test_transparency(tmp_path, suffix, mode):
    image = Image.new("RGBA", (32, 16), (0, 255, 0, 0))
    image.paste((*RED, 255), (16, 0, 32, 16))
    image = image.convert(mode)
    image.save(path := tmp_path / f"a{suffix}")
    assert np.abs(first_frame(path)[0, [0, -1]] - [GREY, image.convert("RGBA").getpixel((31, 0))[:3]]).max() <= 3
    assert not next(OpenVideo(path).mattes(None, image.size))[0, 0]


@pytest.mark.parametrize(("mode", "key", "other"), [("RGB", (0, 9, 0), (80,) * 3), ("L", 9, 80), ("I;16", 9, 80 * 257)])
def test_a_png_colour_key_is_transparent(tmp_path, mode, key, other):
    image = Image.new(mode, (2, 1), other)
    image.putpixel((0, 0), key)
    image.save(tmp_path / "a.png", transparency=key)
    assert first_frame(tmp_path / "a.png")[0, :, 1].tolist() == [BACKGROUND, 80]


def write_deep_png(path, pixels, *chunks):
    """Pillow does not write 16-bit colour."""
    head = struct.pack(">IIBB3x", len(pixels), 1, 16, 2)
    chunks = [b"IHDR" + head, *chunks, b"IDAT" + zlib.compress(b"\0" + np.array(pixels, ">u2").tobytes()), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    return first_frame(path)[0, :, 0]


def test_16_bit_colour_with_a_key_or_in_hdr(tmp_path):
    key = b"tRNS" + struct.pack(">3H", *[5000] * 3)
    assert np.abs(write_deep_png(tmp_path / "a.png", [[5000] * 3, [80 * 257] * 3], key) - [BACKGROUND, 80]).max() <= 1
    assert abs(write_deep_png(tmp_path / "a.png", [[0.58 * 65535] * 3] * 2, b"cICP\x09\x10\0\1")[0] - 243) <= 2


@pytest.mark.parametrize(("suffix", "mode"), [(".jpg", "CMYK"), (".tif", "CMYK"), (".tif", "LAB"), (".tif", "YCbCr")])
def test_other_colour_models(tmp_path, suffix, mode):
    Image.new("RGB", (16, 16), RED).convert(mode).save(path := tmp_path / f"a{suffix}")
    assert np.abs(first_frame(path) - RED).max() <= 3


def test_an_icc_profile_is_followed(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    Image.new("RGB", (8, 8), RED).save(tmp_path / "a.png", icc_profile=swapped)
    assert np.abs(first_frame(tmp_path / "a.png") - RED[::-1]).max() <= 1


@pytest.mark.parametrize("suffix", [".gif", ".png", ".WEBP", ".avif"])
def test_an_animation_is_a_video_even_if_it_is_numbered(tmp_path, suffix):
    takes = [animate(tmp_path / f"take_{n}{suffix}", clips.numbered(3), [100, 300, 100]) for n in (1, 2)]
    assert clips.numbers(read_frames(takes[0], 10)) == [0, 1, 1, 1, 2] and len(list(read_planes(takes[0], 10))) == 5
    assert probe(takes[0]).duration == 0.5 and OpenVideo(takes[0], 16).sound is None
    with pytest.raises(UserError, match="animations"):
        open_folder(tmp_path, 24)
    for number in (1, 2):
        Image.new("RGB", (8, 8)).save(tmp_path / f"{number}.png")
    assert animations(tmp_path.iterdir()) == takes and len(open_folder(tmp_path, 24).files) == 2


@pytest.mark.parametrize("suffix", [".gif", ".png", ".webp", ".avif", ".tif"])
def test_an_image_that_is_cut_short_is_refused(tmp_path, suffix):
    path = animate(tmp_path / f"a{suffix}", NOISE[:1] if suffix == ".tif" else NOISE)
    content = path.read_bytes()
    for length in (len(content) * 6 // 10, len(content) - 40):
        path.write_bytes(content[:length])
        with pytest.raises(UserError, match="cut short"):
            probe(path)


def test_a_gif_that_is_cut_between_frames_is_refused_and_one_with_padding_is_not(tmp_path):
    content = (path := animate(tmp_path / "a.gif", NOISE)).read_bytes()
    path.write_bytes(content + b"padding")
    assert probe(path).count == len(NOISE)
    path.write_bytes(content[: content.rindex(b"!\xf9\x04")])
    with pytest.raises(UserError, match="cut short"):
        probe(path)


def test_a_format_that_is_not_read_is_not_called_damaged(tmp_path):
    Image.new("P", (8, 8)).save(tmp_path / "a.pdf")
    with pytest.raises(UserError, match=r"that c2r can read; .*export it as H.264 or PNG"):
        probe(tmp_path / "a.pdf")
