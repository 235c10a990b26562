"""Run a job: load its model unless that is loaded, and generate a take for each seed."""

import gc
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from c2r.errors import UserError
from c2r.generation.cache import InputCache
from c2r.generation.comparison import input_frames
from c2r.generation.inputs import CoarseInput
from c2r.generation.load_options import LoadOptions
from c2r.generation.methods.opening import OpenModel, pending_downloads
from c2r.generation.methods.published import PUBLISHED_MODELS, describe
from c2r.generation.options import GenerationOptions
from c2r.generation.pipeline import C2RPipeline
from c2r.generation.presets import PRESETS, Preset
from c2r.media.video import OpenVideo
from c2r.priors.sampling import Lora
from c2r.ui.jobs import Job
from c2r.ui.previews import SMALL_PIXELS, preview_size, write_poster, write_preview
from c2r.ui.settings import FORMATS, LORA_FIELDS, Settings
from c2r.ui.takes import INPUT_PREVIEW, POSTER, PREVIEW, Take, TakeFolder
from c2r.ui.uploads import as_source, without_folders


class TakeGenerator:
    """Holds one model at a time.

    Args:
        folder: Where the takes go.
        models: Those to offer. The first is the default.
        options: How to load them. The form starts from this preset and these LoRAs. `prior` is the first model's.
    """

    def __init__(self, folder: TakeFolder, models: Sequence[str], options: LoadOptions) -> None:
        self.folder, self.models, self._options = folder, list(dict.fromkeys(models)), options
        loras: dict[str, Any] = {
            name: "\n".join(_lora_line(lora) for lora in options.loras if lora.expert == expert)
            for name, expert in LORA_FIELDS.items()
        }
        self.defaults = Settings(model=models[0], preset=options.preset or "", **loras)
        self._opened: tuple[object, OpenModel] | None = None
        self._loaded: tuple[object, C2RPipeline] | None = None

    def notice(self, model: str) -> str:
        """Say whose a published model is, its licence, and what its first job would download."""
        if model not in PUBLISHED_MODELS:
            return ""
        try:
            downloads = [f"Generate first downloads {download}" for download in pending_downloads(model)]
        except UserError as error:
            downloads = [str(error)]
        return " ".join([describe(model), *downloads])

    def options(self, settings: Settings) -> GenerationOptions:
        """Parse and check the form, for its first seed. This is quick: no model and no video is opened."""
        number = settings.take_to_go_into()
        into = None if number is None else self.folder.take(number).output
        first, *_ = (settings.options(seed, self.folder.uploads, into) for seed in settings.seed_list())
        return first

    def run(self, job: Job) -> None:
        """Add each take to the folder as it is finished. The inputs are checked before the weights load."""
        settings, cache = job.settings, InputCache()
        job.begin("Opening the model")
        options, source = self.options(settings), as_source(settings.video, self.folder.uploads)
        opened = self._open(settings, options)
        coarse = CoarseInput(source, opened.info.complete(options), opened.info.fps, cache)
        opened.info.check(coarse)
        job.begin("Loading the model")
        pipeline = self._load(settings.model, opened)
        seeds, codec = settings.seed_list(), FORMATS[settings.format].codec
        for count, seed in enumerate(seeds, 1):
            job.begin("Generating" + f" {count} of {len(seeds)}" * (len(seeds) > 1))
            with self.folder.new_take(replace(settings, seeds=str(seed))) as take:
                lazily = partial(pipeline.lazily, on_progress=job.on_progress, on_preview=job.on_preview, cache=cache)
                video = lazily(source, settings.prompt, **vars(replace(options, seed=seed)))
                video.save(take.output, codec=codec)
                job.stage, job.share_done = "Saving", None  # a take that has come this far is not cancelled
                _write_previews(take, coarse)
                take.write([without_folders(message, self.folder.uploads) for message in job.messages])
            job.takes.append(take.number)

    def _open(self, settings: Settings, options: GenerationOptions) -> OpenModel:
        load = replace(self._options, preset=settings.preset or None, loras=settings.lora_list(), size=options.size)
        if settings.model != self.models[0]:
            load = replace(load, prior=None, allow_other_prior=False)
        if not self._opened or self._opened[0] != (settings.model, load):
            self._opened = (settings.model, load), load.open(settings.model)
        return self._opened[1]

    def _load(self, model: str, opened: OpenModel) -> C2RPipeline:
        """A preset that only sets the number of steps needs no other weights."""
        options, preset = opened.options, PRESETS.get(opened.options.preset or "")
        if preset and preset == Preset(preset.num_steps):
            options = replace(options, preset=None)
        key = model, options, opened.record | {"preset": None}
        if not self._loaded or self._loaded[0] != key:
            if self._loaded:  # there may be no room for both
                self._loaded = None
                gc.collect()
                torch.cuda.empty_cache()
            self._loaded = key, C2RPipeline.load(opened)
        return C2RPipeline(self._loaded[1].model, **opened.record)


def _lora_line(lora: Lora) -> str:
    return f"{lora.source}:{np.format_float_positional(lora.scale, trim='-')}"


def _write_previews(take: Take, coarse: CoarseInput) -> None:
    """Write what the page shows of a take: the result, the same frames of the input, and a poster."""
    result = OpenVideo(take.output, coarse.rate)
    size, fps = preview_size(result.info.size), result.info.fps
    write_preview(take.folder / PREVIEW, result.frames(None, size), fps, result.sound)
    write_preview(take.folder / INPUT_PREVIEW, input_frames(coarse, preview_size(coarse.video.info.size)), fps)
    write_poster(take.folder / POSTER, result.frames(None, preview_size(size, SMALL_PIXELS)))
