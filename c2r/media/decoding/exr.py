"""Read OpenEXR files, plain, multilayer or multi-part. FFmpeg misreads every part but the first."""

import re
from collections import defaultdict
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import OpenEXR

from c2r.errors import UserError
from c2r.media.decoding.containers import require_small
from c2r.media.decoding.images import plausible_aspect
from c2r.media.decoding.pictures import Form, PictureFormat, Pixels
from c2r.media.decoding.pixels import tone_map, with_alpha
from c2r.media.decoding.truncation import EXR_MAGIC, require_whole
from c2r.media.frames import Size
from c2r.media.rates import join_timecode

DISPLAY_REFERRED = "c2r:displayReferred"
"""The attribute of an EXR that c2r wrote. Its white is 1, so it is read without easing highlights."""
SKY = 65504
"""Renderers give what no ray hit a distance of 0 or a huge one, at least the largest half float."""

_BEAUTY = re.compile(r"|(.*\.)?(combined|beauty|rgba?|finalimage)", re.IGNORECASE)
_DEPTH = re.compile(r"(.*\.)?(z|depth|z_?depth)", re.IGNORECASE)
_MATTE = re.compile(r".*(matte|mask)[^.]*", re.IGNORECASE)
_COMPONENTS = {"RED": "R", "GREEN": "G", "BLUE": "B", "ALPHA": "A"}

type Layer = dict[str, tuple[int, str]]
"""The part and the full name of each channel, by its component, such as `R`."""


def is_exr(source: object) -> bool:
    """Tell whether this is an EXR file."""
    if isinstance(source, Path) and source.suffix.lower() == ".exr" and source.is_file():
        with suppress(OSError), source.open("rb") as file:  # `opened` reports a file that cannot be read
            return file.read(4) == EXR_MAGIC
    return False


class Exr:
    """One file. Opening it reads only its headers.

    A layer is named in full (`ViewLayer.Depth`), by its ending (`Depth`), or by the view layer whose beauty it is.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        require_whole(path)
        self.headers: list[dict[str, Any]] = [dict(part.header) for part in self._parts(header_only=True)]
        self.header = self.headers[0]
        self.layers: dict[str, Layer] = defaultdict(dict)
        for number, header in enumerate(self.headers):
            for window in ("displayWindow", "dataWindow"):
                require_small(str(path), _size(header[window]))
            if header["type"] in (OpenEXR.scanlineimage, OpenEXR.tiledimage):  # and not deep
                for channel in header["channels"]:
                    self._add_channel(number, channel.name, header["name"] if len(self.headers) > 1 else "")

    def _add_channel(self, part: int, channel: str, part_name: str) -> None:
        layer, _, component = channel.rpartition(".")
        component = _COMPONENTS.get(component.upper(), component.upper())
        if not layer:  # a lone channel beside the colours, such as Z, is a layer of its own
            layer = part_name if component in ("R", "G", "B", "A", "Y") else channel
        self.layers[layer][component] = part, channel

    @property
    def format(self) -> PictureFormat:
        return PictureFormat.of(
            _size(self.header["displayWindow"]), plausible_aspect(self.header["pixelAspectRatio"]), 16
        )

    @property
    def rate(self) -> Fraction | None:
        rate = self.header.get("framesPerSecond")
        return rate if isinstance(rate, Fraction) else None

    @property
    def timecode(self) -> str | None:
        if not isinstance(code := self.header.get("timeCode"), OpenEXR.TimeCode):
            return None
        return join_timecode(code.hours, code.minutes, code.seconds, code.frame, code.dropFrame)

    @property
    def depth_layers(self) -> list[str]:
        return list(filter(_DEPTH.fullmatch, self.layers))

    def find(self, name: str) -> Layer:
        """Look up a layer, or a single channel."""
        wanted = re.escape(name)
        for pattern in (wanted, rf".*\.{wanted}", rf"{wanted}\.combined"):
            found = [layer for layer in self.layers if re.fullmatch(pattern, layer, re.IGNORECASE)]
            if len(found) > 1 and name not in found:
                raise UserError(f"{self.path} has several layers {name} ({', '.join(found)}); name one in full.")
            if found:
                return self.layers[name if name in found else found[0]]
        if channels := [place for layer in self.layers.values() for place in layer.values() if place[1] == name]:
            return {"Y": channels[0]}
        raise self._lacks(f"layer {name}")

    def picture(self, layer: str | None, form: Form) -> Pixels:
        """Read a layer, by default the beauty pass. Its values are those of a matte, if the file has one."""
        if form == "values":
            mattes = [name for name in self.layers if _MATTE.fullmatch(name) and "crypto" not in name.lower()]
            if not layer and len(mattes) > 1:
                raise UserError(f"{self.path} has several mattes; name one, as in {self.path}:{mattes[0]}.")
            return with_alpha(self.light(layer or next(iter(mattes), None)))
        return self.show(self.light(layer), form)

    def show(self, light: Pixels, bit_depth: int) -> Pixels:
        """Tone-map what `light` returned."""
        return tone_map(light, bit_depth, ease_highlights=DISPLAY_REFERRED not in self.header)

    def light(self, layer: str | None) -> Pixels:
        """Return a layer's own floats: grey or three colours, and alpha if it has one."""
        channels = self.find(layer) if layer else self._beauty()
        colours = [name for name in ("RGB" if "R" in channels else "XYZ") if name in channels]
        colours = colours if len(colours) == 3 else [min(channels, key=lambda name: (name not in "RY", name == "A"))]
        names = [*colours, "A"] if "A" in channels and colours != ["A"] else colours
        return self._read([channels[name] for name in names])

    def depth(self, layer: str | None) -> Pixels:
        """Return distances as float32, infinite for the sky: of a layer of one channel, or else of the Z pass."""
        channels = self.find(layer) if layer else {}
        if len(channels) != 1 and self.depth_layers:  # that of the same view layer
            view = next(iter(channels.values()), (0, ""))[1].partition(".")[0]
            channels = self.layers[max(self.depth_layers, key=lambda name: name.startswith(f"{view}."))]
        if not channels and len(self.layers) != 1:
            raise self._lacks("depth pass")
        channels = channels or next(iter(self.layers.values()))
        place = channels[min(channels, key=lambda name: (name not in "ZR", name == "A"))]
        depth = self._read([place])[..., 0].astype(np.float32)
        if "mist" in place[1].lower():  # whose 0 is near
            depth = np.maximum(depth, np.float32(1e-3))
        return np.where((depth > 0) & (depth < SKY), depth, np.float32("inf"))

    def _beauty(self) -> Layer:
        colour = [name for name, layer in self.layers.items() if "R" in layer or layer.keys() - {"A"} == {"Y"}]
        plain = [name for name in colour if not any("." in channel for _, channel in self.layers[name].values())]
        if found := [*filter(_BEAUTY.fullmatch, colour), *plain, *(colour if len(colour) == 1 else ())]:
            return self.layers[found[0]]
        if len(self.layers) == 1 and not self.depth_layers:
            return next(iter(self.layers.values()))
        raise self._lacks("RGB channels and no Combined pass")

    def _lacks(self, what: str) -> UserError:
        names = ", ".join(sorted(filter(None, self.layers)))
        fix = f"name one of its layers ({names:.300})" if names else "it has no named layers"
        return UserError(f"{self.path} has no {what}; {fix}.")

    def _read(self, places: list[tuple[int, str]]) -> Pixels:
        """Stack channels in the display window. A cropped render leaves the rest of it zero."""
        parts = self._parts(header_only=False)
        if len(parts) < len(self.headers):  # the library passes over a part that it cannot decode
            raise UserError(f"{self.path} is damaged; copy or render it again.")
        planes = [parts[part].channels[name].pixels for part, name in places]
        kind = np.float16 if all(plane.dtype == np.float16 for plane in planes) else np.float32
        low, high = self.header["displayWindow"]
        pixels = np.zeros((*_size((low, high))[::-1], len(planes)), kind)
        for number, (plane, (part, _)) in enumerate(zip(planes, places, strict=True)):
            left, top = (self.headers[part]["dataWindow"][0] - low).tolist()
            plane = plane[max(0, -top) :, max(0, -left) :]
            target = pixels[max(0, top) :, max(0, left) :, number][: len(plane), : plane.shape[1]]
            target[:] = plane[: len(target), : target.shape[1]]
        return pixels

    def _parts(self, header_only: bool) -> list[Any]:
        try:
            with self.path.open("rb") as file:  # the library takes only names that are valid UTF-8
                return list(OpenEXR.File(file, separate_channels=True, header_only=header_only).parts)
        except (RuntimeError, ValueError) as error:
            raise UserError(f"{self.path} is damaged; copy or render it again.") from error


def _size(window: tuple[Pixels, Pixels]) -> Size:
    (left, top), (right, bottom) = (corner.tolist() for corner in window)
    return right - left + 1, bottom - top + 1
