"""`c2r check`: prove a config's weights, data and devices on one batch."""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from jsonargparse import Namespace
from lightning import Callback, Trainer
from lightning.pytorch.cli import LightningArgumentParser
from torch import Tensor
from torchmetrics.functional.image import peak_signal_noise_ratio

from c2r.console import say
from c2r.data.batching import accumulation
from c2r.data.stream import Batch
from c2r.errors import UserError
from c2r.files import staged
from c2r.media.frames import encode_png
from c2r.models.decoder import draw
from c2r.models.tensors import to_unit
from c2r.models.wan import EXPERT_NAMES
from c2r.training.adapter import C2RAdapterModule
from c2r.training.bridge import R2CBridge
from c2r.training.launch import Launcher, launch
from c2r.training.previews import MAX_ROWS, side_by_side


def check(arguments: Sequence[str]) -> None:
    """Check the run that `fit` would make with these arguments. Only a picture is written."""
    launch(["fit", *arguments], _Checker)


class _Checker(Launcher):
    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        super().add_arguments_to_parser(parser)
        parser.add_argument("--fetch-only", action="store_true", help="Only download the weights; needs no GPU.")
        parser.add_argument("--min-psnr", type=float, default=16.0, help="The least that decoding must reach, in dB.")

    def instantiate_classes(self) -> None:
        if self.settings.fetch_only:  # building a module fetches all that it names
            self._parser("fit").instantiate(Namespace(model=self.settings.model))
            say("Fetched every weight that this config names.")
            raise SystemExit(0)
        super().instantiate_classes()

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        """Keep the devices and the strategy, for one pass of one step that leaves nothing behind."""
        self.save_config_callback, self.trainer_defaults["callbacks"] = None, []
        self._parser("fit").callback_keys.clear()
        checks = _Checks(self.settings.min_psnr)
        return super().instantiate_trainer(
            max_steps=1, max_time=None, limit_val_batches=0, logger=False, enable_checkpointing=False,
            enable_progress_bar=False, callbacks=[checks],
        )  # fmt: skip

    def fit(self, **kwargs: Any) -> None:
        trainer, model, data = self.trainer, self.model, self.datamodule
        accumulation(data.global_batch_size, data.batch_size, trainer.world_size, trainer.accumulate_grad_batches)
        model.require_export_dir()
        if data.usable("val"):
            data.examples("val")
        model.export_dir, data.global_batch_size, trainer.accumulate_grad_batches = None, None, 1
        trainer.fit(model, datamodule=data)


class _Checks(Callback):
    """Runs on every rank, since each may hold a part of what is frozen."""

    def __init__(self, min_psnr: float) -> None:
        self.min_psnr = min_psnr

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Batch, *_: Any) -> None:
        self.trainer = trainer
        self._passed(f"loaded the weights (devices: {trainer.world_size})")
        self._passed(f"read a batch of {len(batch['seed'])} from {module.data.path}")
        with torch.no_grad():
            if isinstance(module, R2CBridge):
                panels = {"real": batch["real"][:MAX_ROWS], "coarse": batch["coarse"][:MAX_ROWS]}
                self._decoding("bridge", module.encoder, module.decoder, panels)
            elif isinstance(module, C2RAdapterModule):
                self._adapters(module, batch)
        self.before = [p.detach().clone() for p in module.parameters()]
        self.started = time.monotonic()

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, *_: Any) -> None:
        loss, norm = outputs["terms"]["loss"].item(), module.guard.norm
        has_moved = any(not torch.equal(p, old) for p, old in zip(module.parameters(), self.before, strict=True))
        if not (math.isfinite(norm) and norm and has_moved):
            raise UserError(f"A step changed no weight (loss {loss:g}, gradient norm {norm:g}); check the config.")
        memory = f", {torch.cuda.max_memory_reserved() / 1e9:.1f} GB" if module.device.type == "cuda" else ""
        seconds = time.monotonic() - self.started
        self._passed(f"took a step: loss {loss:.4f}, gradient norm {norm:.3g}, {seconds:.1f} s with warm-up{memory}")

    def _adapters(self, module: C2RAdapterModule, batch: Batch) -> None:
        conditioner, prior = module.conditioner, module.prior
        tensors = module.condition({key: values[:1] for key, values in batch.items()})
        video = batch["video"][0] if "video" in batch else prior.decode_video(tensors["latents"])[0]
        some = slice(None, None, math.ceil(len(video) / MAX_ROWS))
        # Clips have no true coarse twin, so the bridge's stands in for one.
        panels = {"real": video[some], "pseudo-coarse": module.coarse_frames(tensors)[0, some]}
        if conditioner.coarsener:
            self._decoding("adapter", conditioner.encoder, conditioner.coarsener.decoder, panels)
        for expert in prior.experts:
            inputs = (expert, tensors["latents"], tensors["text"], [0])
            plain = module.flow.denoised(*inputs)
            with module.adapters.steering(prior.experts, tensors["control"]):
                steered = module.flow.denoised(*inputs)
            if not (plain.isfinite().all() and torch.equal(plain, steered)):
                raise UserError(
                    f"The untrained model is not Wan's {EXPERT_NAMES[expert]} expert, or is not finite; "
                    f"download {conditioner.wan.name} again and, if it is on, turn `model.runtime.compile` off."
                )
        self._passed("the untrained model equals Wan, bit for bit")

    def _decoding(self, name: str, encoder: Any, decoder: Any, panels: dict[str, Tensor]) -> None:
        label, coarse = list(panels.items())[-1]
        decoded = draw(decoder, encoder.control_features(coarse))
        own = peak_signal_noise_ratio(to_unit(decoded), to_unit(coarse), data_range=1.0)
        psnr, path = float(self.trainer.strategy.reduce(own)), Path(self.trainer.default_root_dir, f"check-{name}.png")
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
        if self.trainer.is_global_zero:
            say(f"ok  {what}")
