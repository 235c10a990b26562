"""Train the adapters that control a frozen prior, on real clips and their pseudo-controls."""

import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal, cast

import torch
import torch.nn.functional as F
from jsonargparse.typing import ClosedUnitInterval
from lightning import Callback
from torch import Tensor
from torch.utils.data import default_collate

from c2r.data.augmentation import ControlAugmentation
from c2r.data.batches import CachedClips, Clips, ClipStills, ConditionedClips
from c2r.data.seeds import generator_for, pick_look
from c2r.errors import UserError
from c2r.exports.format import licences
from c2r.exports.model import save_model
from c2r.media.frames import fit_size
from c2r.models.adapters import Adapters, AdapterWidths
from c2r.models.control import apply_control, attach_loras
from c2r.models.controlled import ClipShape, ControlledModel
from c2r.models.decoder import decode_features
from c2r.models.encoder import EncoderSpec
from c2r.models.layers import ContextShape
from c2r.models.stills import StillSettings
from c2r.priors.sampling import EXPERT_NAMES, Lora, Sampling
from c2r.priors.stills import Stills
from c2r.runtime.blocks import blocks_of
from c2r.runtime.placement import Placement
from c2r.runtime.settings import Runtime
from c2r.runtime.speedups import Speedups
from c2r.training.base import Trainable
from c2r.training.callbacks.tying import TiedExperts
from c2r.training.conditioning import Conditioner
from c2r.training.few_steps import NO_FSDP, few_step_identity, few_step_setup
from c2r.training.flow import RectifiedFlow
from c2r.training.optimizer import Optimization
from c2r.training.stills import choose_known_frames, choose_stills, with_bare_prompts
from c2r.training.warm_start import start_adapters

NUM_CHECKED_CLIPS = 64


class C2RAdapterModule(Trainable[Clips | CachedClips]):
    """Learns to recover a real clip from its pseudo-coarse twin. No paired video is involved."""

    conditioner: Conditioner
    from_cache = False

    def __init__(
        self,
        prior: str,
        bridge: Path | None,
        widths: AdapterWidths,
        text_length: int = 512,
        shift: float = 5.0,
        sampling: Sampling | None = None,
        optimization: Optimization | None = None,
        export_dir: Path | None = None,
        bundle_prior: bool = False,
        expert: Literal["high_noise", "low_noise"] | None = None,
        runtime: Runtime | None = None,
        encoder: EncoderSpec | None = None,
        num_reinjections: int = 0,
        augmentation: ControlAugmentation | None = None,
        context: ContextShape | None = None,
        tied_share: ClosedUnitInterval = 0.0,
        allow_other_prior: bool = False,
        stills: StillSettings | None = None,
        init_from: Path | None = None,
        loras: list[Lora] | None = None,
        distilled: bool = False,
    ) -> None:
        """Build a control and a fusion adapter for each expert. The prior is loaded when the run is set up.

        Args:
            prior: The video model's folder or hub id, such as a diffusers Wan.
            bridge: An exported bridge. It names the decoder and the encoder.
            widths: Hidden widths of the adapters.
            text_length: Tokens in a prompt, as the prior was trained.
            shift: The shift of the noise levels drawn in training.
            sampling: The exported model's defaults, which `predict` uses too.
            optimization: The optimiser and its schedule.
            export_dir: Where `fit` writes the model.
            bundle_prior: Save the prior inside the export, which suits a small one that is not on the hub.
            expert: Load and train only this expert. `c2r combine` joins the two exports.
            runtime: Memory and speed.
            encoder: In place of a bridge: control each real clip by its own features, as the predecessor does.
            num_reinjections: Add the control again before each of the first so many blocks, as it also does.
            augmentation: Random colours and tones for the controls in training, so that the prompt decides those.
            context: Convolutions in the control adapter, for an encoder of few blocks.
            tied_share: For this first share of the run, the experts have the same adapters. It suits a prior whose
                experts were trained that way.
            allow_other_prior: Accept a cache or an `init_from` that was made with another prior, which has the same
                VAE and text encoder, as a fine-tune does.
            stills: Also learn to take a reference image and keyframes, as C2R#-I2V does.
            init_from: An exported model to fine-tune. `--from` sets this, and the prior and the sizes to go with it.
            loras: Applied to the frozen prior, in training and by the exported model. If they distil it to a few
                steps, give those as `sampling.sigmas`: the adapters then train at these noise levels only.
            distilled: The same with the prior's published few-step LoRAs, whose steps replace `sampling`.
        """
        super().__init__(optimization, export_dir, runtime)
        self.shift, self.bundle_prior, self.sampling = shift, bundle_prior, sampling or Sampling()
        self.augmentation, self.tied_share, self.allow_other_prior = augmentation, tied_share, allow_other_prior
        self.run_name = expert.replace("_", "-") if expert else "adapter"
        if (bridge is None) == (encoder is None):
            raise UserError("Set one of `model.bridge` and `model.encoder`, and leave the other null.")
        self.hold_frozen(conditioner=Conditioner(encoder or Path(str(bridge)), str(prior), text_length))
        shape, self.expert = self.conditioner.source.shape, expert
        experts, feature_dim = range(shape.num_experts), self.conditioner.encoder.dim
        self.adapters = Adapters(experts, feature_dim, shape, widths, num_reinjections, context, stills)
        if stills and not shape.num_projections:
            raise UserError(f"{prior} cannot be taught to take stills; unset `model.stills`.")
        if expert and shape.num_experts == 1:
            raise UserError(f"{prior} has only one expert; unset `model.expert`.")
        if expert:  # both are built, so that this expert gets the same random weights as in a joint run
            del self.adapters[str(1 - EXPERT_NAMES.index(expert))]
        source = self.conditioner.source
        self.sampling, self.loras = few_step_setup(source, self.sampling, loras or [], distilled)
        self.init_from, self.origin = init_from and Path(init_from), None
        if self.init_from:
            features, weights = self.conditioner.encoder.describe(), None if allow_other_prior else source.fingerprint
            self.origin = start_adapters(self.adapters, self.init_from, features, weights)

    def download(self) -> None:
        self.conditioner.source.download([int(number) for number in self.adapters])
        for lora in self.loras:
            lora.file()

    def place(self, placement: Placement) -> None:
        if self.loras and placement.mesh is not None:
            raise UserError(NO_FSDP)
        conditioner = self.conditioner
        conditioner.place(placement, [int(number) for number in self.adapters], self.from_cache)
        self.prior = conditioner.prior
        self.flow = RectifiedFlow.for_sampling(self.prior, self.shift, self.sampling)
        if self.loras:
            self.prior.add_loras(self.loras)
        attach_loras(self.prior, self.adapters)
        if settings := self.adapters.still_settings:
            self.bare_prompts = self.prior.encode_text(settings.bare_prompts)
        parts = [part for adapter in self.adapters.values() for part in adapter.children()]
        frozen = [
            block for network in (conditioner.encoder, *conditioner.bridge_networks) for block in blocks_of(network)
        ]
        self.runtime.apply(parts, frozen, self.prior.experts.values())
        if self.runtime.compile:
            self.prior.speed_up(Speedups(compile=True), placement.device)

    def configure_callbacks(self) -> list[Callback]:
        return [TiedExperts(list(self.adapters.values()), self.tied_share), *super().configure_callbacks()]

    def identity(self) -> Any:
        extras = {"init_from": self.origin} | few_step_identity(self.sampling, self.loras)
        return self.conditioner.identity | {name: value for name, value in extras.items() if value}

    def setup(self, stage: str) -> None:
        if stage == "predict" and self.expert:
            raise UserError("One expert cannot generate alone; run `c2r combine`, then `c2r generate`.")
        self.from_cache = bool(self.data and self.data.is_cache)
        if self.from_cache:
            for part in self.conditioner.differences(self.data.index["made_with"]):
                self._require_cache_fits(part)
            wanted = asdict(self.augmentation) if self.augmentation else None
            if self.data.index.get("control") != "video" and self.data.index.get("augmentation") != wanted:
                raise UserError(
                    f"{self.data.path} holds features made with another `augmentation`; cache it again with the "
                    "model's, or with control=video."
                )
        if self.data and (self.adapters.still_settings or self.conditioner.source.shape.known_frames):
            self.data.add_stills()
            self._require_references()
        super().setup(stage)
        if self.data:
            self.prior.shape.check_clip(self.data.size, self.data.num_frames)

    def _require_references(self) -> None:
        settings, examples = self.adapters.still_settings, self.data.examples("train")
        some = range(min(len(examples), NUM_CHECKED_CLIPS))
        if settings and settings.reference_share and not any(examples[n].stills.has_reference for n in some):
            raise UserError(
                f"{self.data.path} has nothing outside its clips to take a reference from; prepare clips longer than "
                "`num_frames` or several of each scene, or set `model.stills.reference_share` to 0."
            )

    def _require_cache_fits(self, part: str) -> None:
        """Refuse a cache made with another `part`, unless that is a prior which the user vouches for."""
        refusal = f"{self.data.path} was cached with another `{part}`; cache it again"
        if part != "prior":
            raise UserError(f"{refusal}.")
        if not self.allow_other_prior:
            raise UserError(f"{refusal} or, if both have one VAE and text encoder, add --model.allow_other_prior true.")
        example, shape = self.data.examples("train")[0], self.conditioner.source.shape
        if (example.latents.shape[1], example.text.shape[-1]) != (shape.latent_channels, shape.text_width):
            raise UserError(f"{refusal}, since its latents or its text do not fit this one.")

    def condition(self, batch: Clips | CachedClips) -> ConditionedClips:
        """Compute what a cache has not already stored. Each real clip gets a random look."""
        if isinstance(batch, ConditionedClips):
            return batch
        seeds = batch.seed.tolist()
        if isinstance(batch, Clips):
            looks = [pick_look(self.conditioner.looks, seed) for seed in seeds]
            tensors = default_collate(list(map(self.conditioner, batch.video, batch.caption, looks)))
            if batch.twin is not None:
                tensors["coarse"][batch.is_paired] = batch.twin[batch.is_paired]
            batch = batch.convert(CachedClips, **tensors)
        coarse = self.coarse_frames(batch)
        if self.augmentation and self.training:
            coarse = torch.stack(list(map(self.augmentation, coarse, seeds)))
        return batch.convert(ConditionedClips, coarse=coarse, control=self._control(coarse))

    def _control(self, coarse: Tensor) -> Tensor:
        return torch.stack([self.conditioner.control(clip) for clip in coarse])

    def losses(self, batch: Clips | CachedClips) -> dict[str, Tensor]:
        conditioned, step = self.condition(batch), self.global_step if self.training else None
        (stills, known), text, seeds = self._stills(batch), conditioned.text, batch.seed.tolist()
        if stills and (settings := self.adapters.still_settings):
            text = with_bare_prompts(text, self.bare_prompts, stills, seeds, settings.bare_prompt_share)
        with apply_control(self.prior, self.adapters, conditioned.control, None, stills, known) as is_first_known:
            return replace(self.flow, is_first_known=is_first_known).losses(conditioned.latents, text, seeds, step)

    def _stills(self, batch: Clips | CachedClips, size: tuple[int, int] | None = None) -> list[Stills | None]:
        """Choose the `stills` and the `known` frames of `apply_control`, at another size if one is given."""
        settings, kinds = self.adapters.still_settings, self.prior.shape.known_frames
        chosen = [
            choose_stills(batch.stills, settings) if batch.stills and settings else None,
            choose_known_frames(batch.stills, kinds) if batch.stills and kinds else None,
        ]
        return [replace(one, images=_resized(one.images, size)) if one and size else one for one in chosen]

    def predict_step(self, batch: Clips | CachedClips) -> Tensor:
        """Return a video generated from each clip's pseudo-control and caption."""
        conditioned = self.condition(batch)
        control, size = conditioned.control, self._sampling_size()
        if size != tuple(self.data.size):
            control = self._control(_resized(self.coarse_frames(conditioned), size))
        generators = [generator_for(seed, "sample") for seed in batch.seed.tolist()]
        (stills, known), start = self._stills(batch, size), None
        if known and self.prior.shape.known_frames == (
            "first",
        ):  # a batch has a `start` for all its clips, or for none
            start = _resized(cast(ClipStills, batch.stills).keyframes[:, :1], size)
            known = Stills(start, torch.zeros_like(known.frames))
        return self._model().sample(
            control, conditioned.text, self.sampling, generators, start, None, self.on_sampling_step, stills, known
        )

    def _sampling_size(self) -> tuple[int, int]:
        """Return the size at which `c2r generate` would sample a training clip."""
        multiple = math.lcm(self.prior.shape.size_multiple, self.conditioner.encoder.spec.cell)
        return fit_size(self.data.size, math.prod(self.sampling.size or self.data.size), multiple)

    def preview(self, batch: Clips | CachedClips) -> dict[str, Tensor]:
        """Sample a clip. A single expert cannot, so show its estimate of the clip from one noise level instead."""
        conditioned = self.condition(batch)
        if self.expert:
            [expert] = self.prior.experts
            with apply_control(self.prior, self.adapters, conditioned.control, None, *self._stills(batch)) as is_known:
                flow = replace(self.flow, is_first_known=is_known)
                latents = flow.denoised(expert, conditioned.latents, conditioned.text, batch.seed.tolist())
            result = {"denoised": self.prior.decode_video(latents)}
        else:
            result = {"generated": self.predict_step(conditioned)}
        real = batch.video if isinstance(batch, Clips) else self.prior.decode_video(conditioned.latents)
        panels = {"control": self.coarse_frames(conditioned), **result, "real": real}
        size = self.data.size if self.expert else self._sampling_size()
        return {name: _resized(clips, size) for name, clips in panels.items()}

    def coarse_frames(self, batch: CachedClips) -> Tensor:
        """Return the pseudo-coarse clips. If a cache kept only their features, decode those."""
        if batch.coarse is not None:
            return batch.coarse
        assert isinstance(batch, ConditionedClips) and self.conditioner.coarsener  # only a bridge makes a cache
        return torch.stack([decode_features(self.conditioner.coarsener.decoder, clip) for clip in batch.control])

    def export(self, folder: Path) -> None:
        inherited = self.conditioner.licences | (licences(str(self.init_from)) if self.init_from else {})
        save_model(folder, self._model(), self.conditioner.source, inherited, self.bundle_prior, self.loras)

    def _model(self) -> ControlledModel:
        clip = ClipShape(self.data.size, self.data.num_frames, self.data.fps)
        return ControlledModel(self.conditioner.encoder, self.prior, self.adapters, clip, self.sampling)


def _resized(clips: Tensor, size: tuple[int, int]) -> Tensor:
    """Resize uint8 (batch, frames, 3, height, width) to this width and height."""
    frames = F.interpolate(clips.flatten(0, 1).float(), size[::-1], mode="bilinear", antialias=True)
    return frames.round().byte().unflatten(0, clips.shape[:2])
