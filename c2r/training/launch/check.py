"""`c2r check`: prove a config's weights, data and devices in a run of three steps."""

import math
import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from jsonargparse import Namespace
from lightning import Callback, Trainer
from lightning.pytorch.cli import LightningArgumentParser
from torch import Tensor
from torchmetrics.functional.image import peak_signal_noise_ratio

from c2r.console import say
from c2r.data.batches import Batch, CachedClips, Clips, ConditionedClips
from c2r.errors import UserError, hide_secrets
from c2r.files import STAGING, staged
from c2r.media.frames import encode_png
from c2r.models.control import apply_control
from c2r.models.decoder import decode_features
from c2r.priors.sampling import EXPERT_NAMES
from c2r.runtime.tensors import to_unit
from c2r.training.adapter import C2RAdapterModule
from c2r.training.bridge import R2CBridge
from c2r.training.callbacks.previews import MAX_ROWS, render_preview, side_by_side
from c2r.training.checkpoints.files import checked_checkpoint
from c2r.training.launch.launcher import Launcher, launch
from c2r.training.lightning_internals import set_max_steps
from c2r.training.strategies import say_on_rank_zero

NUM_STEPS = 3
"""One for each expert, and one with both experts' optimiser states in memory."""
NUM_SAMPLING_STEPS = 4


def check(arguments: Sequence[str]) -> None:
    """Check the run that `fit` would make with these arguments. Only a picture is left."""
    launch(["fit", *arguments], _Checker)


class _Checker(Launcher):
    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        super().add_arguments_to_parser(parser)
        parser.add_argument("--fetch-only", action="store_true", help="Only download the weights; needs no GPU.")
        parser.add_argument("--min-psnr", type=float, default=16.0, help="The least that decoding must reach, in dB.")

    def instantiate_classes(self) -> None:
        if self.settings.fetch_only:
            self.parser.instantiate(
                Namespace(subcommand="fit", fit=Namespace(model=self.settings.model))
            ).fit.model.download()
            say("Fetched every weight that this config names.")
            raise SystemExit(0)
        super().instantiate_classes()

    def fit(self, **kwargs: Any) -> None:
        trainer, model, data = self.trainer, self.model, self.datamodule
        model.require_export_dir()
        self.starting_point(kwargs["ckpt_path"])  # stops where `fit` would
        scratch = Path(trainer.default_root_dir, f"{STAGING}check-{trainer.runs_dir.name}")
        if trainer.is_global_zero:
            self._claim(scratch, f"checking in {scratch.parent}", "trainer.default_root_dir")
            shutil.rmtree(scratch, ignore_errors=True)  # of a killed check
            self.resources.callback(shutil.rmtree, scratch, ignore_errors=True)
        passes = min(2, data.passes_per_step(trainer))  # a second pass has the first's gradients in memory
        data.global_batch_size, trainer.accumulate_grad_batches = None, passes
        set_max_steps(trainer, NUM_STEPS)
        trainer.val_check_interval = NUM_STEPS * passes
        trainer.limit_val_batches, trainer.loggers = int(bool(trainer.limit_val_batches)), []
        trainer.callbacks = [_Checks(self.settings.min_psnr, scratch)]  # type: ignore[attr-defined]
        model.export_dir = None
        trainer.fit(model, datamodule=data)


class _Checks(Callback):
    """Runs on every rank, since each may hold a part of what is frozen."""

    def __init__(self, min_psnr: float, scratch: Path) -> None:
        self.min_psnr, self.scratch, self.step = min_psnr, scratch, -1

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.trainer = trainer
        self._passed(f"loaded the weights (devices: {trainer.world_size})")
        if hasattr(module, "flow"):  # it trains a prior's experts
            module.flow = replace(module.flow, alternate=True)
            steps = min(NUM_SAMPLING_STEPS, module.sampling.num_inference_steps)
            module.sampling = replace(module.sampling, num_inference_steps=steps)

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Batch, number: int) -> None:
        if not number:
            self._passed(f"read a batch of {len(batch)} from {hide_secrets(str(module.data.path))}")
            self._check_untrained(module, batch)
        if trainer.global_step > self.step:
            self.step, self.started = trainer.global_step, time.monotonic()
            self.before = [p.detach().to("cpu", copy=True) for p in module.parameters()]

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, *_: Any) -> None:
        if trainer.global_step == self.step:
            return
        loss, norm = outputs["terms"]["loss"].item(), module.guard.norm
        weights = zip(module.parameters(), self.before, strict=True)
        if not (math.isfinite(norm) and norm and any(not torch.equal(p.cpu(), old) for p, old in weights)):
            raise UserError(f"A step changed no weight (loss {loss:g}, gradient norm {norm:g}); check the config.")
        expert = "".join(f" ({name} expert)" for name in EXPERT_NAMES if name in outputs["terms"])
        self._passed(f"took step {self.step + 1}{expert}: loss {loss:.4f}, gradient norm {norm:.3g}, {self._cost()}")

    def on_validation_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Batch, *_: Any) -> None:
        self.started = time.monotonic()
        render_preview(trainer, module, batch)
        self._passed(f"validated a batch, and drew a short preview in {self._cost()}")

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        trainer.save_checkpoint(self.scratch / "checkpoint", weights_only=False)
        with checked_checkpoint(str(self.scratch / "checkpoint")):  # on every rank, so the storage is shared
            self._passed("wrote a checkpoint, and read it back")

    def on_fit_end(self, trainer: Trainer, module: Any) -> None:
        if trainer.is_global_zero:
            module.export(self.scratch / "export")
        self._passed("wrote an export")

    def _cost(self) -> str:
        is_gpu = self.trainer.strategy.root_device.type == "cuda"
        memory = f", {torch.cuda.max_memory_reserved() / 1e9:.1f} GB" if is_gpu else ""
        return f"{time.monotonic() - self.started:.1f} s{memory}"

    @torch.no_grad()
    def _check_untrained(self, module: Any, batch: Any) -> None:
        if isinstance(module, R2CBridge):
            panels = {"real": batch.real[:MAX_ROWS], "coarse": batch.coarse[:MAX_ROWS]}
            self._check_decoding("bridge", module.encoder, module.decoder, panels)
        elif isinstance(module, C2RAdapterModule):
            self._check_adapters(module, batch)

    def _check_adapters(self, module: C2RAdapterModule, batch: Clips | CachedClips) -> None:
        conditioner, prior = module.conditioner, module.prior
        clip = module.condition(batch[:1])
        video = batch.video[0] if isinstance(batch, Clips) else prior.decode_video(clip.latents)[0]
        frames = slice(None, None, math.ceil(len(video) / MAX_ROWS))
        # Clips have no true coarse video, so the decoder is checked on the bridge's output.
        panels = {"real": video[frames], "pseudo-coarse": module.coarse_frames(clip)[0, frames]}
        if conditioner.coarsener:
            self._check_decoding("adapter", conditioner.encoder, conditioner.coarsener.decoder, panels)
        if not module.init_from:
            self._check_equals_prior(module, clip)

    def _check_equals_prior(self, module: C2RAdapterModule, clip: ConditionedClips) -> None:
        conditioner, prior = module.conditioner, module.prior
        for expert in prior.experts:
            inputs = (expert, clip.latents, clip.text, [0])
            plain = module.flow.denoised(*inputs)
            with apply_control(prior, module.adapters, clip.control):
                controlled = module.flow.denoised(*inputs)
            if not (plain.isfinite().all() and torch.equal(plain, controlled)):
                raise UserError(
                    f"The untrained model is not the prior's {EXPERT_NAMES[expert]} expert, or is not finite; "
                    f"download {conditioner.source.name} again and, if it is on, turn `model.runtime.compile` off."
                )
        self._passed("the untrained model equals the prior, bit for bit")

    def _check_decoding(self, name: str, encoder: Any, decoder: Any, panels: dict[str, Tensor]) -> None:
        label, coarse = list(panels.items())[-1]
        decoded = decode_features(decoder, encoder.control_features(coarse))
        local = peak_signal_noise_ratio(to_unit(decoded), to_unit(coarse), data_range=1.0)
        psnr, path = (
            float(self.trainer.strategy.reduce(local)),
            Path(self.trainer.default_root_dir, f"check-{name}.png"),
        )
        if self.trainer.is_global_zero:
            with staged(path) as partial:
                partial.write_bytes(encode_png(side_by_side(panels | {"decoded": decoded})[0]))
        result = f"decoded {label} features at {psnr:.1f} dB PSNR; {path} shows real, {label} and decoded"
        self.trainer.strategy.barrier()
        if not psnr >= self.min_psnr:
            raise UserError(
                f"Only {result}. Give the decoder its own encoder or, if that looks right, lower --min-psnr."
            )
        self._passed(result)

    def _passed(self, what: str) -> None:
        say_on_rank_zero(self.trainer, f"ok  {what}")
