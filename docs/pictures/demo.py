"""Make the README's animation from the demo's model: `python docs/pictures/demo.py runs/demo/model`."""

import sys
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from c2r import C2RPipeline
from c2r.cli.quiet import quiet_libraries
from c2r.mini.demo.showcase import Showcase, world_showcase

PICTURE = Path(__file__).with_name("demo.webp")
PANEL, GAP, CAPTION = (240, 160), 6, 22


def draw(showcase: Showcase, number: int) -> Image.Image:
    """Lay out one frame: the blockout at twice the size, and beside it the four results."""
    (width, height), (coarse, results) = PANEL, showcase
    step_x, step_y, font = width + GAP, height + CAPTION, ImageFont.load_default(14)
    left = 3 * (2 * height + CAPTION) // 2 + GAP
    panels = {"input: a grey blockout": (coarse, (0, 0), (left - GAP, 2 * height + CAPTION))}
    for place, (prompt, video) in enumerate(results.items()):
        panels[prompt] = (video, (left + place % 2 * step_x, place // 2 * step_y), PANEL)
    sheet = Image.new("RGB", (left + 2 * step_x - GAP, 2 * step_y), "white")
    for label, (video, (x, y), size) in panels.items():
        sheet.paste(Image.fromarray(video[number]).resize(size, Image.Resampling.BICUBIC), (x, y))
        ImageDraw.Draw(sheet).text((x + 2, y + size[1] + 2), label, "black", font)
    return sheet


def main(model: str) -> None:
    """Show what opens the demo's report."""
    pipeline = C2RPipeline.from_pretrained(model)
    showcase = world_showcase(pipeline)
    first, *rest = (draw(showcase, number) for number in range(len(showcase[0])))
    first.save(PICTURE, save_all=True, append_images=rest, duration=round(1000 / pipeline.fps), loop=0, quality=80)


if __name__ == "__main__":
    with quiet_libraries():
        main(*sys.argv[1:])
