"""The recipe that cuts footage into captioned clips."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jsonargparse.typing import PositiveFloat, PositiveInt

from c2r.console import say
from c2r.data.samples import pack_clip
from c2r.errors import UserError
from c2r.media.reader import Readable
from c2r.media.sequences import open_folder
from c2r.prepare.engine.duplicates import signature
from c2r.prepare.engine.jobs import Event, Packed, Plan
from c2r.prepare.footage.excerpts import Excerpt
from c2r.prepare.footage.recipe import FootageRecipe


def describe_clips(size: tuple[int, int], fps: float, num_frames: int) -> dict[str, Any]:
    """Check the size, and return what the index says of clips."""
    if size[0] % 2 or size[1] % 2:
        raise UserError(f"`size` is {list(size)}, but video needs even sides; round them.")
    return {"kind": "clips", "fps": fps, "num_frames": num_frames}


@dataclass(kw_only=True)
class ClipRecipe(FootageRecipe):
    """Videos to captioned clips.

    Args:
        num_frames: Frames in a clip.
        input_fps: The rate of folders of numbered frames. By default `fps`, so that each frame is used once.
        crf: H.264 quality; lower is better and larger.
        captioner: A transformers vision-language model, for clips that have no caption. Unset, they get an empty one.
        caption_prompt: The captioner's prompt.
    """

    num_frames: PositiveInt = 81
    input_fps: PositiveFloat | None = None
    crf: int = 16
    captioner: str | None = None
    caption_prompt: str = (
        "Describe this video in two or three sentences. "
        "Say what is in it, where it is, what moves, and what the light is like."
    )

    digest_ignores = (*FootageRecipe.digest_ignores, "input_fps")

    @property
    def length(self) -> int:
        return self.num_frames

    def describe(self) -> dict[str, Any]:
        return describe_clips(self.size, self.fps, self.num_frames)

    def readable(self, path: Path) -> Readable:
        return open_folder(path, self.input_fps or self.fps) if path.is_dir() else path

    def extent(self, path: Path) -> object:
        """Describe a folder of frames by its rate, since a folder's size in bytes differs between file systems."""
        return float(self.input_fps or self.fps) if path.is_dir() else super().extent(path)

    def start(self, plan: Plan, part: tuple[int, int]) -> bool:
        sources = [selection.source for selection in self.selections]
        if not self.input_fps and (folders := [source.name for source in sources if source.path.is_dir()]):
            say(f"Folders of frames, such as {folders[0]}, are taken to be at {self.fps:g} fps; else set input_fps.")
        if uncaptioned := [source.name for source in sources if not source.caption]:
            remedy = f"{self.captioner} writes them (or set captioner=null)" if self.captioner else "they stay empty"
            say(f"{len(uncaptioned)} of {len(sources)} videos have no caption, such as {uncaptioned[0]}; {remedy}.")
        if uncaptioned and self.captioner:
            from c2r.prepare.engine.devices import use_device
            from c2r.prepare.footage.captioner import MAX_TOKENS, VisionLanguageModel  # transformers is slow to import

            use_device(part)
            self.model = VisionLanguageModel(self.captioner, self.caption_prompt, MAX_TOKENS)
        return True

    def pack(self, excerpt: Excerpt) -> Iterator[Event]:
        caption, origin = excerpt.source.caption, excerpt.origin
        if not caption and self.captioner:
            caption, origin = self.model.caption(excerpt.frames), origin | {"captioned_by": self.captioner}
        files = pack_clip(excerpt.frames, self.fps, caption, self.crf, **origin)
        yield Packed(excerpt.source.scene, files, signature(excerpt.frames) if "duplicates" in self.drop else None)
