"""The HTML of the panels beside the form, from `assets/panels.html.j2`."""

from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import jinja2

from c2r.ui.settings import FILE_FIELDS, FORMATS
from c2r.ui.takes import INPUT_PREVIEW, POSTER, PREVIEW, Take
from c2r.ui.uploads import shot_name, without_folders
from c2r.ui.workspace import Tab, Workspace

ASSETS = Path(__file__).with_name("assets")


class Panels:
    """Draws what a tab should show now."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        jinja = jinja2.Environment(loader=jinja2.FileSystemLoader(ASSETS), autoescape=True, trim_blocks=True)
        jinja.filters["plain"] = self._plain
        jinja.filters["clock"] = lambda seconds: str(timedelta(seconds=round(seconds))).removeprefix("0:")
        jinja.globals |= {"INPUT_PREVIEW": INPUT_PREVIEW, "POSTER": POSTER, "PREVIEW": PREVIEW}
        jinja.globals |= {"url": _url, "summary": _summary, "differences": _differences, "shot_name": shot_name}
        self._macros: Any = jinja.get_template("panels.html.j2").module

    def draw(self, tab: Tab) -> dict[str, str]:
        """Return the HTML of each panel."""
        workspace, active = self.workspace, self.workspace.queue.active
        jobs, shown = workspace.jobs_of(tab), workspace.shown(tab)
        panels = {
            "status": self._macros.status(tab, jobs, active),
            "viewer": self._macros.viewer(tab, shown),
            "gallery": self._macros.gallery(workspace.folder.takes().values(), shown),
            "stills": self._macros.thumbnails(tab, {"reference": "Reference", "keyframes": "Keyframe"}),
            "mattes": self._macros.thumbnails(tab, {"mask": "Mask", "keep": "Matte"}),
            "painter": self._macros.painter(tab.input),
        }
        return {name: html.strip() for name, html in panels.items()}

    def _plain(self, message: str) -> str:
        """Put a message that was written for the command line in the page's terms."""
        message = message.replace("add --match-input", "tick “Match the shot” under Delivery")
        return without_folders(message, self.workspace.folder.uploads)


def _url(take: Take, name: str) -> str:
    return f"takes/{take.number}/{name}"


def _summary(take: Take) -> str:
    settings = take.settings
    parts = [shot_name(settings.video), settings.model, f"seed {settings.seeds}", FORMATS[settings.format].label]
    parts += [f"frames {settings.frames}"] * bool(settings.frames) + [f"into take {settings.into}"] * bool(
        settings.into
    )
    return ", ".join(parts)


def _differences(left: Take, right: Take) -> Iterator[tuple[str, ...]]:
    for name, value in vars(left.settings).items():
        if value != (other := getattr(right.settings, name)):
            yield name.replace("_", " ").capitalize(), _describe(name, value), _describe(name, other)


def _describe(name: str, value: Any) -> str:
    if name in FILE_FIELDS:
        return ", ".join(value[:3]) + ", …" * (len(value) > 3) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value) or "default"
