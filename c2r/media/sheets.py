"""Contact sheets."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from c2r.files import staged
from c2r.media.frames import Frame, resize

PANEL_WIDTH, SHEET_WIDTH, LABEL_HEIGHT, GAP = 256, 1600, 16, 6


def strip(panels: Sequence[Frame]) -> Frame:
    """Shrink pictures of one aspect, and lay them side by side."""
    height, width = panels[0].shape[:2]
    return np.hstack([resize(panel, (PANEL_WIDTH, max(1, PANEL_WIDTH * height // width))) for panel in panels])


def write_sheet(path: Path, cells: Sequence[tuple[str, Frame]], columns: int | None = None) -> None:
    """Write a PNG of labelled pictures in rows, by default of as many as fit."""
    width = max(picture.shape[1] for _, picture in cells) + GAP
    height = max(picture.shape[0] for _, picture in cells) + LABEL_HEIGHT + GAP
    columns = columns or min(len(cells), max(1, SHEET_WIDTH // width))
    sheet = Image.new("RGB", (columns * width, -(-len(cells) // columns) * height), "white")
    for number, (label, picture) in enumerate(cells):
        cell = Image.new("RGB", (width - GAP, height), "white")  # which also cuts a long label short
        ImageDraw.Draw(cell).text((1, 2), " ".join(label.split()), "black")
        cell.paste(Image.fromarray(picture), (0, LABEL_HEIGHT))
        sheet.paste(cell, (number % columns * width, number // columns * height))
    with staged(path) as partial:
        sheet.save(partial, "PNG")
