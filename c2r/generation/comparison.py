"""A shot's input beside its takes."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from c2r.generation.inputs import CoarseInput
from c2r.media.delivery import Delivery
from c2r.media.frames import Frame, Size, fit_size
from c2r.media.outputs import read_record
from c2r.media.video import OpenVideo, Video

MAX_ROW, MAX_PIXELS = 3, 3840 * 2160
"""More pictures than fill a row make a grid. Large ones are shrunk to what players take."""


def input_frames(coarse: CoarseInput, size: Size) -> Iterator[Frame]:
    """Yield the input's frame for each of the output's."""
    return coarse.frames(coarse.video, coarse.timeline.delivered, size)


def side_by_side(coarse: CoarseInput, *outputs: Path) -> Video:
    """Put the input first, and then the videos that were generated from it. Several are labelled."""
    takes, count = [OpenVideo(output, coarse.rate) for output in outputs], 1 + len(outputs)
    width, height = takes[0].info.size
    size = fit_size((width, height), min(width * height, MAX_PIXELS // count), 2)
    streams = [input_frames(coarse, size), *(take.frames(None, size) for take in takes)]
    labels = ["input", *(f"take {number}" for number in range(1, count))] if len(takes) > 1 else []
    frames = (_grid(pictures, labels) for pictures in zip(*streams, strict=False))
    record = comparison_record([read_record(output) for output in outputs])
    delivery = Delivery(sound_start=coarse.timeline.delivered.start / Fraction(coarse.rate))
    return Video(frames, coarse.rate, coarse.video.sound, record, coarse.paths, delivery)


def _grid(pictures: Sequence[Frame], labels: Sequence[str]) -> Frame:
    height, width = pictures[0].shape[:2]
    columns = len(pictures) if len(pictures) <= MAX_ROW else math.ceil(math.sqrt(len(pictures)))
    grid = np.zeros((math.ceil(len(pictures) / columns) * height, columns * width, 3), np.uint8)
    for number, picture in enumerate(pictures):
        top, left = number // columns * height, number % columns * width
        grid[top : top + height, left : left + width] = picture
        if labels:
            _label(grid[top : top + height, left : left + width], labels[number])
    return grid


def _label(picture: Frame, text: str) -> None:
    """Write on a black patch in the top left corner."""
    font, scale = cv2.FONT_HERSHEY_SIMPLEX, max(0.3, len(picture) / 700)
    (width, height), margin = cv2.getTextSize(text, font, scale, 1)
    picture[: height + 2 * margin, : width + 2 * margin] = 0
    cv2.putText(picture, text, (margin, height + margin), font, scale, (255, 255, 255), 1, cv2.LINE_AA)


def comparison_record(records: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Return the first take's record, marked as a side-by-side video's, with what differs in each take."""
    first = records[0]
    takes = [{name: value for name, value in record.items() if value != first.get(name)} for record in records]
    return first and first | {"side_by_side": True} | ({"takes": takes} if len(records) > 1 else {})
