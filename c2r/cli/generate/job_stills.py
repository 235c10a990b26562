"""Choose each video's stills, and check them against the model before its weights load."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from c2r.cli.generate.stills import Pictures, by_frame, pictures_beside, pictures_in_row
from c2r.console import say_once
from c2r.errors import UserError
from c2r.generation.inputs import CoarseInput
from c2r.generation.options import GenerationOptions
from c2r.media.captions import Captions

if TYPE_CHECKING:
    from c2r.generation.methods.info import ModelInfo

PLACEHOLDER_FPS = 16
"""Stands in for the model's frame rate while inputs are checked before it loads."""


class StillChooser:
    """Takes the reference, and the keyframes, each from the first place that has any: table, folder, command line.

    Args:
        videos: Those that may have stills of their own.
        options: The command line's.
        captions: The prompts tables, read with the stills' columns.
        open_model: Called only for a video with stills, since it is slow.
        command_wins: Put the command line first, as for one video.
    """

    def __init__(
        self,
        videos: Sequence[Path],
        options: GenerationOptions,
        captions: Captions | None,
        open_model: Callable[[], "ModelInfo"],
        command_wins: bool = False,
    ) -> None:
        self.beside, self.options, self.captions = pictures_beside(videos), options, captions
        self.open_model, self.command_wins = open_model, command_wins
        reference, keyframes = options.reference, options.keyframes.items()
        self.command = Pictures(
            [reference] if isinstance(reference, Path) else [],
            [(frame, image) for frame, image in keyframes if isinstance(image, Path)],
        )

    def offered(self, video: Path) -> list[Path]:
        """List a video's stills, whether they are used or not."""
        return [path for place in self._places(video) for path in place.paths]

    def _places(self, video: Path) -> list[Pictures]:
        if video not in self.beside:
            return [self.command]
        own = [*([pictures_in_row(video, self.captions)] if self.captions else []), self.beside[video]]
        return [self.command, *own] if self.command_wins else [*own, self.command]

    def checked(self, video: Path) -> tuple[GenerationOptions, CoarseInput]:
        """Return a video's options and its opened input. Stills that the model cannot take are refused."""
        if not self.offered(video):
            return self.options, CoarseInput(video, self.options, PLACEHOLDER_FPS)
        model, places = self.open_model(), self._places(video)
        choices = (place.references or (place.namesakes if model.takes_reference else []) for place in places)
        references = next(filter(None, choices), [])
        if len(references) > 1:
            raise UserError(f"{references[0]} and {references[1].name} are both references for {video}; keep one.")
        keyframes = by_frame(next(filter(None, (place.keyframes for place in places)), []))
        options = replace(self.options, reference=references[0] if references else None, keyframes=keyframes)
        used = [*references, *keyframes.values()]
        own = [image for image in self.offered(video) if image not in self.command.paths]
        try:
            coarse = CoarseInput(video, options, model.fps)
            model.check(coarse)
        except UserError as error:
            if any(image in used and str(image) in str(error) for image in own):
                raise UserError(f"{error} To do without it, add --ignore-stills.") from error
            raise
        if names := ", ".join(image.name for image in own if image in used):
            say_once(f"{video} takes the stills {names}.")
        for image in (image for image in self.offered(video) if image not in used):
            cause = "another still takes its place"
            if not model.takes_reference and any(image in place.namesakes for place in places):
                cause = f"this model takes no reference; {model.stills_fix}"
            say_once(f"{image} is not used for {video}: {cause}.")
        return options, coarse
