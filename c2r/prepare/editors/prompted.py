"""The base class of the editors that take a prompt, with prompts for the paper's four looks."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from c2r.errors import UserError
from c2r.media.frames import Frame, fit_size, resize, size_of
from c2r.media.reader import read_frames
from c2r.prepare.editors.alignment import AlignmentFilter
from c2r.prepare.engine.jobs import Plan
from c2r.prepare.pairs import PairRecipe

PROMPTS = {
    "coarse-geometry": (
        "Turn this photograph into a low-polygon 3D render. Give every object a simple faceted shape and one or two "
        "plain colours, with flat shading. Remove all textures, lettering, reflections and small details."
    ),
    "coarser-geometry": (
        "Turn this photograph into a rough 3D blockout, as made early in level design. Replace every object by a few "
        "untextured boxes, cylinders and spheres in muted plain colours, under even light. Leave out anything small."
    ),
    "coarse-anime": (
        "Turn this photograph into a frame of a simple cel-shaded anime. Use clean dark outlines and flat colours with "
        "one level of shadow. Remove all textures, lettering and small details."
    ),
    "coarser-anime": (
        "Turn this photograph into a frame of a very cheap cartoon. Reduce every object to a bold, blocky shape with "
        "a thick outline and one flat colour. Use no shadows, gradients or textures, and leave out anything small."
    ),
}
KEEP_LAYOUT = (
    "Keep the camera, the framing, and the place, size and pose of everything exactly as they are, so that the result "
    "lies on the original. Add nothing. Do not crop, zoom or shift."
)
REFERENCES = "Edit the first image. The others only show the style to follow; take nothing else from them."
MAX_REFERENCES, REFERENCE_PIXELS = 15, 1024 * 1024


@dataclass
class Style:
    """A look of your own.

    Args:
        prompt: What to do to the image. A request to keep its layout is added.
        references: Images in that look, which the editor is shown too.
    """

    prompt: str
    references: list[Path] = field(default_factory=list)


@dataclass(kw_only=True)
class PromptedRecipe(PairRecipe):
    """Pairs from an image editor.

    Args:
        looks: Which looks to make. By default those of `styles` or, if it is empty, the four built-in ones.
        styles: Your own looks, by name.
        reverse: The input is renders in one look, and its style's prompt turns each into a photograph.
        alignment: If set, each twin is measured against its real image, and then kept, shifted back or rejected.
    """

    looks: list[str] = field(default_factory=list)
    styles: dict[str, Style] = field(default_factory=dict)
    reverse: bool = False
    alignment: AlignmentFilter | None = field(default_factory=AlignmentFilter)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.looks = self.looks or list(self.styles or PROMPTS)
        if self.reverse and (len(self.looks) > 1 or self.looks[0] not in self.styles):
            raise UserError("With `reverse`, give one look in `styles`, whose prompt asks for a photograph.")
        if any(len(style.references) > MAX_REFERENCES for style in self.styles.values()):
            raise UserError(f"A style may have {MAX_REFERENCES} `references` at most; leave some out.")
        self.prompts = PROMPTS | {look: style.prompt for look, style in self.styles.items()}
        self.paths = {look: self.styles[look].references if look in self.styles else [] for look in self.looks}
        self.references = {look: [*map(_reference, paths)] for look, paths in self.paths.items()}

    def available_looks(self) -> list[str]:
        return list(self.prompts)

    def prompt(self, look: str) -> str:
        """Return the whole prompt of a look."""
        return " ".join([*[REFERENCES] * bool(self.paths[look]), self.prompts[look], KEEP_LAYOUT])

    def request(self, look: str) -> str:
        """Hash the prompt and the reference images of a look."""
        parts = [self.prompt(look).encode(), *map(Path.read_bytes, self.paths[look])]
        return hashlib.sha256(b"".join(parts)).hexdigest()

    def plan(self) -> Plan:
        plan = super().plan()
        plan.inputs = [plan.inputs, [self.request(look) for look in self.looks]]
        return plan

    def oriented(self, still: Frame, edited: dict[str, Frame]) -> tuple[Frame, dict[str, Frame]]:
        look = self.looks[0]
        return (edited[look], {look: still}) if self.reverse and edited else (still, edited)


def _reference(path: Path) -> Frame:
    image = next(read_frames(path))
    return resize(image, fit_size(size_of(image), min(REFERENCE_PIXELS, image[..., 0].size), 1))
