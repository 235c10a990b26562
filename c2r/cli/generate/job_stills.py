"""Choose each video's stills, and check them against the model before its weights load."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from c2r.cli.generate.stills import Pictures, Row, by_frame, pictures_beside, pictures_in_row
from c2r.console import say_once
from c2r.errors import UserError
from c2r.generation.cache import InputCache
from c2r.generation.inputs import CoarseInput
from c2r.generation.options import GenerationOptions

if TYPE_CHECKING:
    from c2r.generation.methods.info import ModelInfo

PLACEHOLDER_FPS = 16
"""Stands in for the model's frame rate while inputs are checked before it loads."""


class StillChooser:
    """Takes the reference, and the keyframes, each from the first place that has any: table, folder, command line.

    Args:
        videos: Those that may have stills of their own.
        options: The command line's.
        open_model: Called only for a video with stills, since it is slow.
        command_wins: Put the command line first, as for one video.
    """

    def __init__(
        self,
        videos: Sequence[Path],
        options: GenerationOptions,
        open_model: Callable[[], "ModelInfo"],
        command_wins: bool = False,
    ) -> None:
        self.beside, self.options = pictures_beside(videos), options
        self.open_model, self.command_wins = open_model, command_wins
        reference, keyframes = options.reference, options.keyframes.items()
        self.command = Pictures(
            [reference] if isinstance(reference, Path) else [],
            [(frame, image) for frame, image in keyframes if isinstance(image, Path)],
        )

    def offered(self, video: Path, row: Row) -> list[Path]:
        """List a video's stills, whether they are used or not."""
        return [path for place in self._places(video, row) for path in place.paths]

    def _places(self, video: Path, row: Row) -> list[Pictures]:
        if video not in self.beside:
            return [self.command]
        own = [pictures_in_row(video, row), self.beside[video]]
        return [self.command, *own] if self.command_wins else [*own, self.command]

    def checked(self, video: Path, row: Row, cache: InputCache) -> tuple[GenerationOptions, CoarseInput]:
        """Return a video's options and its opened input. Stills that the model cannot take are refused."""
        if not (offered := self.offered(video, row)):
            return self.options, CoarseInput(video, self.options, PLACEHOLDER_FPS, cache)
        model, places = self.open_model(), self._places(video, row)
        choices = (place.references or (place.namesakes if model.takes_reference else []) for place in places)
        references = next(filter(None, choices), [])
        if len(references) > 1:
            raise UserError(f"{references[0]} and {references[1].name} are both references for {video}; keep one.")
        keyframes = by_frame(next(filter(None, (place.keyframes for place in places)), []))
        options = replace(self.options, reference=references[0] if references else None, keyframes=keyframes)
        used = [*references, *keyframes.values()]
        own = [image for image in offered if image not in self.command.paths]
        try:
            coarse = CoarseInput(video, options, model.fps, cache)
            model.check(coarse)
        except UserError as error:
            if any(image in used and str(image) in str(error) for image in own):
                raise UserError(f"{error} To do without it, add --ignore-stills.") from error
            raise
        if names := ", ".join(image.name for image in own if image in used):
            say_once(f"{video} takes the stills {names}.")
        for image in (image for image in offered if image not in used):
            cause = "another still takes its place"
            if not model.takes_reference and any(image in place.namesakes for place in places):
                cause = f"this model takes no reference; {model.stills_fix}"
            say_once(f"{image} is not used for {video}: {cause}.")
        return options, coarse
