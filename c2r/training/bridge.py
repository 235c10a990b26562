"""Train the bridge on image pairs."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from c2r.data.batches import Pairs, WarpedPairs, collate
from c2r.data.homography import Homography, warp
from c2r.data.pairs import PairDataModule
from c2r.data.shards import SPLITS, Split
from c2r.errors import UserError
from c2r.exports.bridge import load_bridge, load_decoder, save_bridge
from c2r.exports.tensor_names import stable_parameters
from c2r.metrics.perceptual import VGG_WEIGHTS, Perceptual
from c2r.models.bridge import Bridge, Coarsener
from c2r.models.decoder import PixelDecoder
from c2r.models.encoder import DinoEncoder
from c2r.models.layers import ContextShape
from c2r.models.rae import PublishedDecoder
from c2r.plugins import load_plugin
from c2r.runtime.blocks import blocks_of
from c2r.runtime.placement import Placement
from c2r.runtime.pretrained import fingerprint
from c2r.runtime.settings import Runtime
from c2r.runtime.tensors import to_uint8, to_unit
from c2r.training.base import Trainable
from c2r.training.optimizer import Optimization
from c2r.training.warm_start import start_bridge

NUM_PALETTE_IMAGES = 400


@dataclass
class BridgeLoss:
    """The terms, with the paper's weights.

    Args:
        features: Weight of the squared error of the features.
        rgb: Weight of the absolute error of the decoded pixels.
        lpips: Weight of LPIPS on the decoded pixels; at 0, VGG is not loaded.
        num_lpips_images: If set, only this many images of a device's batch have the LPIPS term, the costliest one.
        vgg: A hub id or folder with VGG-16's weights.
        consistency: Weight of a term that the paper lacks: the errors in two nearby views of a pair should be the
            same errors, so that they move with the scene and do not flicker. Each pair then costs as much as two.
    """

    features: float = 1.0
    rgb: float = 1.1
    lpips: float = 0.82
    num_lpips_images: int | None = None
    vgg: str = VGG_WEIGHTS
    consistency: float = 0.0


class R2CBridge(Trainable[Pairs]):
    """Learns to predict, from a real image, the DINO features of its coarse twin.

    With f the bridge, E the frozen encoder, D the frozen decoder and (r, c) a pair under one homography:

        loss = w_features · |f(r) − E(c)|² + w_rgb · |D(f(r)) − c| + w_lpips · LPIPS(D(f(r)), c)

    With e = D(f(r)) − c, and e′ the same in a second view which H maps to, it may add
    w_consistency · |H(e) − e′|.
    """

    run_name = "bridge"
    encoder: DinoEncoder
    decoder: PixelDecoder
    whole_decoder: PixelDecoder
    perceptual: Perceptual
    base: Coarsener | None

    def __init__(
        self,
        decoder: PublishedDecoder | Path,
        looks: list[str] | None,
        head_width: int,
        num_colours: int = 0,
        homography: Homography | None = None,
        loss: BridgeLoss | None = None,
        optimization: Optimization | None = None,
        export_dir: Path | None = None,
        runtime: Runtime | None = None,
        extends: Path | None = None,
        context: ContextShape | None = None,
        train_backbone: bool = True,
        init_from: Path | None = None,
    ) -> None:
        """Start the backbone as a copy of the encoder.

        Args:
            decoder: An exported decoder, or a published one. It names the encoder, so the two cannot disagree.
            looks: One head is trained for each. In a config, null stands for all that the pairs have.
            head_width: Hidden width of a head.
            num_colours: If not 0, pseudo-coarse pixels are snapped to this many colours, fitted to each look's
                pairs. The paper has no such step; it suits a small bridge and flat-coloured looks.
            homography: The augmentation, used in training only.
            loss: The weights of the terms.
            optimization: The optimiser and its schedule.
            export_dir: Where `fit` writes the bridge.
            runtime: Memory and speed.
            extends: An exported bridge to add `looks` to. Only their heads train, so its own looks stay as they are.
                Its decoder, head width, number of colours and context take the place of those given here.
            context: Convolutions between the backbone and the heads, for a backbone of few blocks.
            train_backbone: If false, only the context and the heads learn, which about halves the cost of a step.
            init_from: An exported bridge to fine-tune. Looks that it lacks get new heads. `--from` sets this, and the
                decoder and the sizes to go with it.
        """
        super().__init__(optimization, export_dir, runtime)
        self.homography, self.weights, looks = homography or Homography(), loss or BridgeLoss(), looks or []
        self.hold_frozen(base=None if extends is None else load_bridge(Path(extends)))
        self.hold_frozen(decoder=self.base.decoder if self.base else load_decoder(decoder))
        self.hold_frozen(encoder=DinoEncoder.from_description(self.decoder.encoder), whole_decoder=self.decoder)
        if self.weights.lpips:
            self.hold_frozen(perceptual=Perceptual(self.weights.vgg))
        if self.base is None:
            self.bridge = Bridge(DinoEncoder(self.encoder.spec).train(), looks, head_width, num_colours, context)
            if not train_backbone:
                self.bridge.backbone.requires_grad_(False)
        elif known := [look for look in looks if look in self.base.looks]:
            raise UserError(f"{extends} already has the look '{known[0]}'; name only new ones in `model.looks`.")
        else:
            self.bridge = self.base.bridge.new_heads(looks)
        if init_from and extends:
            raise UserError("`model.extends` keeps a bridge as it is, and --from changes it; give one of them.")
        self.origin = [start_bridge(self.bridge, Path(init_from), self.decoder.encoder)] if init_from else []

    def place(self, placement: Placement) -> None:
        if placement.mesh is not None:  # one rank exports the decoder, and will hold only a shard of it
            self.hold_frozen(whole_decoder=copy.deepcopy(self.decoder))
        placement.put(self.encoder, self.decoder)
        for shared in (self.bridge.backbone, self.bridge.context):  # outside the module's tree under `extends`
            shared.to(placement.device)
        perceptual = [self.perceptual.to(placement.device)] if self.weights.lpips else []
        trained_through = [*blocks_of(self.bridge.backbone), *blocks_of(self.decoder), *perceptual]
        self.runtime.apply(trained_through, blocks_of(self.encoder))

    def identity(self) -> Any:
        frozen = [*self.whole_decoder.parameters(), *(stable_parameters(self.base.bridge) if self.base else ())]
        return [self.decoder.encoder["fingerprint"], self.decoder.shape, fingerprint(frozen), *self.origin]

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if self.data and set(self.data.looks) != set(self.bridge.looks):
            raise UserError(f"`model.looks` is {self.bridge.looks} but `data.looks` is {self.data.looks}; match them.")
        if self.data:
            self.data.augment = {split: self.augmentation(split) for split in SPLITS}
        if stage == "fit" and self.bridge.palettes.numel():
            self._fit_palettes()

    def _fit_palettes(self) -> None:
        for look, palette in zip(self.bridge.looks, self.bridge.palettes, strict=True):
            examples = PairDataModule(self.data.path, self.data.size, 1, [look]).examples("train")
            palette.copy_(load_plugin("aids", "fit_palette")(examples.first(NUM_PALETTE_IMAGES).coarse, len(palette)))

    def augmentation(self, split: Split) -> Callable[[Pairs], WarpedPairs]:
        """Return what is done to each pair. It holds no network, since the loader's workers run it."""
        homography = self.homography if split == "train" else Homography(strength=0)
        return partial(homography.views, twice=bool(self.weights.consistency))

    def losses(self, batch: Pairs) -> dict[str, Tensor]:
        if not isinstance(batch, WarpedPairs):  # from a user's own loader, whose workers have not augmented it
            augment = self.augmentation("train" if self.training else "val")
            batch = collate([augment(batch[n : n + 1].to("cpu")) for n in range(len(batch))]).to(batch.real.device)
        views = [batch] if batch.next_view is None else [batch, batch.next_view]
        real, coarse, inside = map(torch.cat, zip(*((v.real, v.coarse, v.inside) for v in views), strict=True))
        features = self.bridge(to_unit(real), batch.look * len(views))
        return self.compare(features, self.decoder(features), to_unit(coarse), inside.float(), batch.move)

    def compare(
        self, features: Tensor, pixels: Tensor, coarse: Tensor, inside: Tensor, moves: Tensor | None = None
    ) -> dict[str, Tensor]:
        """Score predicted features and pixels against the coarse image, only where `inside` is 1.

        `moves` map the first half of the batch to the second.
        """
        whole_cells = -F.max_pool2d(-inside, self.encoder.spec.cell).movedim(1, -1)
        target = self.encoder.control_features(to_uint8(coarse))
        terms = {
            "features": _masked_mean((features - target).square(), whole_cells),
            "rgb": _masked_mean((pixels - coarse).abs(), inside),
        }
        if self.weights.lpips:
            subset = slice(self.weights.num_lpips_images)
            # One image at a time, so that a recomputed VGG holds the activations of only one.
            pairs = zip((pixels * inside)[subset].split(1), (coarse * inside)[subset].split(1), strict=True)
            terms["lpips"] = torch.cat([self.perceptual(*pair) for pair in pairs]).mean()
        if moves is not None:
            (first, second), (first_inside, second_inside) = (pixels - coarse).chunk(2), inside.chunk(2)
            carried, carried_inside = warp(first, first_inside, moves)
            terms["consistency"] = _masked_mean((carried - second).abs(), carried_inside * second_inside)
        total = torch.stack([getattr(self.weights, name) * term for name, term in terms.items()]).sum()
        return {"loss": total, **terms}

    def predict_step(self, batch: Pairs) -> Tensor:
        """Return the pseudo-coarse twin of each real image."""
        coarsener = Coarsener(self.bridge, self.decoder, self.data.size)
        return torch.cat([coarsener(real[None], look) for real, look in zip(batch.real, batch.look, strict=True)])

    def preview(self, batch: Pairs) -> dict[str, Tensor]:
        return {"real": batch.real, "pseudo-coarse": self.predict_step(batch), "coarse": batch.coarse}

    def export(self, folder: Path) -> None:
        if self.base:
            save_bridge(Coarsener(self.base.bridge.joined(self.bridge), self.whole_decoder, self.base.size), folder)
        else:
            recipe = {"homography": self.homography.strength, "lpips": self.weights.lpips}
            recipe |= {"consistency": self.weights.consistency, "steps": self.global_step}
            save_bridge(Coarsener(self.bridge, self.whole_decoder, self.data.size, recipe), folder)


def _masked_mean(errors: Tensor, mask: Tensor) -> Tensor:
    """Average within each image first, so that the loss does not depend on how a batch is divided."""
    weights = mask.expand_as(errors).flatten(1)
    return ((errors.flatten(1) * weights).sum(1) / weights.sum(1).clamp(min=1)).mean()
