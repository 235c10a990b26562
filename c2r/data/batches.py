"""The typed batches that the data modules yield. A single sample is a batch of one. Pixels are uint8 RGB."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from torch import Tensor
from torch.utils.data import default_collate


@dataclass(frozen=True, kw_only=True)
class Batch:
    """Each field has one entry for each sample (as a tensor, a list of strings or another batch), or is None."""

    seed: Tensor  # decides everything random about this use of the sample
    num_skipped: Tensor | None = None  # how many damaged samples were skipped to reach it

    def __len__(self) -> int:
        return len(self.seed)

    def __getitem__(self, samples: slice) -> Self:
        return self._map(lambda value: value[samples], Tensor, Batch, list)

    def to(self, *arguments: Any, **options: Any) -> Self:
        """Like `Tensor.to`. Lightning calls it to move the batch to the device."""
        return self._map(lambda value: value.to(*arguments, **options), Tensor, Batch)

    def pin_memory(self) -> Self:
        """Like `Tensor.pin_memory`. The DataLoader calls it."""
        return self._map(lambda value: value.pin_memory(), Tensor, Batch)

    def convert[B: Batch](self, kind: type[B], **values: Any) -> B:
        """Build a batch of another kind from `values`, carrying over the fields that both kinds have."""
        return kind(**{f.name: getattr(self, f.name) for f in fields(kind) if f.name in vars(self)} | values)

    def _map(self, function: Callable[[Any], Any], *types: type) -> Self:
        return replace(self, **{name: function(v) for name, v in vars(self).items() if isinstance(v, types)})


def collate[B: Batch](batches: Sequence[B]) -> B:
    """Concatenate batches of one kind. This is the DataLoader's `collate_fn`."""

    def concatenate(values: list[Any]) -> Any:
        if isinstance(values[0], Batch):
            return collate(values)
        return None if values[0] is None else default_collate([sample for value in values for sample in value])

    return replace(batches[0], **{name: concatenate([getattr(b, name) for b in batches]) for name in vars(batches[0])})


@dataclass(frozen=True, kw_only=True)
class Pairs(Batch):
    """Real images and their coarse versions, both (batch, 3, height, width)."""

    real: Tensor
    coarse: Tensor
    look: list[str]


@dataclass(frozen=True, kw_only=True)
class WarpedPairs(Pairs):
    """Pairs under a random homography."""

    inside: Tensor  # boolean (batch, 1, height, width): the pixels that lie within the source image
    next_view: "WarpedPairs | None" = None  # as if a frame later, for the consistency loss
    move: Tensor | None = None  # (batch, 3, 3): the homography from this view to `next_view`


@dataclass(frozen=True, kw_only=True)
class ClipStills(Batch):
    """The images that clips may be conditioned on."""

    reference: Tensor  # (batch, 3, height, width): the same scene, outside the clip; black where not `has_reference`
    has_reference: Tensor
    keyframes: Tensor  # (batch, 4, 3, height, width): the first frame, the last, and two of any
    keyframe_numbers: Tensor


@dataclass(frozen=True, kw_only=True)
class _CaptionedClips(Batch):
    stills: ClipStills | None = None  # for a model that takes them
    caption: list[str]
    twin: Tensor | None = None  # with `paired_path`: true coarse videos, which are black where not `is_paired`
    is_paired: Tensor | None = None


@dataclass(frozen=True, kw_only=True)
class YuvClips(_CaptionedClips):
    """Clips on their way to the device, in half the bytes of RGB. See `c2r.data.transfer.yuv`."""

    yuv: Tensor


@dataclass(frozen=True, kw_only=True)
class Clips(_CaptionedClips):
    """Real clips, (batch, frames, 3, height, width)."""

    video: Tensor


@dataclass(frozen=True, kw_only=True)
class CachedClips(Batch):
    """Clips after the VAE, the text encoder and the bridge."""

    latents: Tensor
    text: Tensor
    coarse: Tensor | None = None  # the pseudo-coarse video; None in a cache that keeps only its features
    stills: ClipStills | None = None


@dataclass(frozen=True, kw_only=True)
class ConditionedClips(CachedClips):
    """All that the adapters' loss needs."""

    control: Tensor  # the DINO features of the pseudo-coarse video
