"""Pairs from an image-editing model that runs on the user's own machine."""

import inspect
import threading
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from diffusers import DiffusionPipeline
from jsonargparse.typing import PositiveInt
from PIL import Image

from c2r.data.seeds import generator_for
from c2r.errors import UserError, one_line
from c2r.media.frames import Frame, fit_size, resize
from c2r.prepare.editors.prompted import PromptedRecipe
from c2r.prepare.engine.devices import use_device
from c2r.prepare.engine.jobs import Plan
from c2r.prepare.footage.excerpts import Excerpt
from c2r.runtime.hub import announce_download
from c2r.runtime.precision import frozen_dtype
from c2r.runtime.pretrained import loading


@dataclass(kw_only=True)
class DiffusersPairRecipe(PromptedRecipe):
    """Any diffusers pipeline that takes an `image` and a `prompt`.

    Args:
        model: A hub id or a folder.
        options: More arguments of the pipeline's call, such as `num_inference_steps`.
        num_pixels: About how many pixels the model generates. The result is resized to `size`.
        offload: Keep in main memory the parts of the pipeline that are not running.
    """

    model: str
    options: dict[str, Any] = field(default_factory=dict)
    num_pixels: PositiveInt = 1280 * 720
    offload: bool = False

    digest_ignores = (*PromptedRecipe.digest_ignores, "offload")

    def start(self, plan: Plan, part: tuple[int, int]) -> bool:
        device = use_device(part)
        with loading(self.model):
            announce_download(self.model, ["*/*.safetensors"])
            self.pipeline = DiffusionPipeline.from_pretrained(
                self.model, dtype=frozen_dtype(device), use_safetensors=True
            )
        self.parameters = inspect.signature(self.pipeline.__call__).parameters
        if unknown := [name for name in ("image", "prompt", *self.options) if name not in self.parameters]:
            raise UserError(f"{self.model} takes no `{unknown[0]}`; give an image-editing pipeline and its options.")
        if self.offload and device.type == "cuda":
            self.pipeline.enable_model_cpu_offload(device=device)
        else:
            self.pipeline.to(device)
        self.pipeline.set_progress_bar_config(disable=True)
        self.lock = threading.Lock()
        return True

    def edit(self, still: Excerpt, look: str) -> Frame:
        size = fit_size(self.size, self.num_pixels, 16)
        images = [Image.fromarray(image) for image in (resize(still.frames[0], size), *self.references[look])]
        shape = {name: side for name, side in zip(("width", "height"), size, strict=True) if name in self.parameters}
        generator = generator_for(self.seed, still.source.name, still.first, look)
        arguments = {"image": images if images[1:] else images[0], "prompt": self.prompt(look), **shape, **self.options}
        advice = "; it may not take `references`" if images[1:] else "; check `options`"
        with self.lock:
            try:
                results = self.pipeline(**arguments, generator=generator).images
            except (ValueError, RuntimeError) as error:
                raise UserError(f"{self.model} failed{advice}. ({one_line(error, 200)})") from error
        if len(results) != 1:
            raise UserError(f"{self.model} returned {len(results)} images for one{advice}.")
        return resize(np.asarray(results[0].convert("RGB")), self.size)
