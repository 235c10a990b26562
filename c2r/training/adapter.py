"""Train the adapters that steer a frozen Wan, on real clips and their pseudo-controls."""

from pathlib import Path

from torch import Tensor
from torch.utils.data import default_collate

from c2r.data.seeds import generator_for, pick
from c2r.data.stream import Batch
from c2r.errors import UserError
from c2r.models.adapters import Adapters, AdapterWidths
from c2r.models.conditioning import Conditioner
from c2r.models.controlled import ClipShape, ControlledWan
from c2r.models.prior import Sampling
from c2r.training.base import Trainable
from c2r.training.flow import RectifiedFlow
from c2r.training.optimizer import Optimization


class C2RAdapterModule(Trainable):
    """Learns to recover a real clip from its pseudo-coarse twin. No paired video is involved."""

    conditioner: Conditioner

    def __init__(
        self,
        prior: str,
        bridge: Path,
        widths: AdapterWidths,
        text_length: int = 512,
        shift: float = 5.0,
        sampling: Sampling | None = None,
        optimization: Optimization | None = None,
        export_dir: Path | None = None,
        bundle_prior: bool = False,
    ) -> None:
        """Load what is frozen, and build a control and a fusion adapter for each expert.

        Args:
            prior: A diffusers Wan folder or hub id.
            bridge: An exported bridge. It names the decoder and the encoder.
            widths: Hidden widths of the adapters.
            text_length: Tokens in a prompt, as the prior was trained.
            shift: The shift of the noise levels drawn in training.
            sampling: The exported model's defaults, which `predict` uses too.
            optimization: The optimiser and its schedule.
            export_dir: Where `fit` writes the model.
            bundle_prior: Save the prior inside the export, which suits a small one that is not on the hub.
        """
        super().__init__(optimization, export_dir)
        self.prior_name, self.bundle_prior, self.sampling = str(prior), bundle_prior, sampling or Sampling()
        self.hold_frozen(conditioner=Conditioner(Path(bridge), self.prior_name, text_length))
        self.prior = self.conditioner.prior
        self.adapters = Adapters(len(self.prior.experts), self.conditioner.encoder.dim, self.prior.width, widths)
        self.flow = RectifiedFlow(self.prior, shift)

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if self.data:
            self.prior.check_clip(self.data.size, self.data.num_frames)
        if self.data and self.data.is_cache:
            for part, value in self.conditioner.identity().items():
                if self.data.index["made_with"][part] != value:
                    raise UserError(f"{self.data.path} was cached with another `{part}`; cache it again.")

    def condition(self, batch: Batch) -> Batch:
        """Return `latents`, `control` and `text`: a cache's, or made now with a random look for each clip."""
        if "control" in batch:
            return batch
        looks = self.conditioner.coarsener.looks
        clips = zip(batch["video"], batch["caption"], batch["seed"].tolist(), strict=True)
        return default_collate(
            [self.conditioner(video, caption, looks[pick(len(looks), seed, "look")]) for video, caption, seed in clips]
        )

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        tensors, step = self.condition(batch), self.global_step if self.training else None
        with self.adapters.steering(self.prior.experts, tensors["control"]):
            return self.flow.losses(tensors["latents"], tensors["text"], batch["seed"].tolist(), step)

    def predict_step(self, batch: Batch) -> Tensor:
        """Return a video generated from each clip's pseudo-control and caption."""
        tensors = self.condition(batch)
        generators = [generator_for(seed, "sample") for seed in batch["seed"].tolist()]
        return self._model().sample(tensors["control"], tensors["text"], self.sampling, generators)

    def export(self, folder: Path) -> None:
        self._model().save(folder, self.prior_name, self.bundle_prior)

    def _model(self) -> ControlledWan:
        clip = ClipShape(self.data.size, self.data.num_frames, self.data.fps)
        return ControlledWan(self.conditioner.encoder, self.prior, self.adapters, clip, self.sampling)
