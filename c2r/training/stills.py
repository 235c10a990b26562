"""Choose which of its stills each training clip is given, so that one model serves with none, one or several."""

from collections.abc import Iterator

import torch
from torch import Tensor

from c2r.data.batches import ClipStills
from c2r.data.seeds import generator_for
from c2r.data.stills import disguise
from c2r.models.stills import StillSettings
from c2r.priors.stills import REFERENCE, Stills

KNOWN_SHARES = {"first": 0.7, "last": 0.2}
"""How often a prior that can be given these frames is given them. Every window but a shot's first has a first frame."""


def _clips(stills: ClipStills) -> Iterator[tuple[int, int, list[tuple[int, Tensor]]]]:
    """Yield each clip's place in the batch, its seed, and its keyframes by number: the first, the last and others."""
    for clip, (seed, numbers) in enumerate(zip(stills.seed.tolist(), stills.keyframe_numbers.tolist(), strict=True)):
        yield clip, seed, list(zip(numbers, stills.keyframes[clip], strict=True))


def choose_stills(stills: ClipStills, settings: StillSettings) -> Stills:
    """Choose those that enter as extra tokens."""
    videos = []
    for clip, seed, keyframes in _clips(stills):
        generator = generator_for(seed, "stills")
        count = int((torch.rand(settings.num_places, generator=generator) < settings.keyframe_share).sum())
        chosen = list(dict(keyframes[n] for n in torch.randperm(len(keyframes), generator=generator)[:count]).items())
        if stills.has_reference[clip] and torch.rand((), generator=generator) < settings.reference_share:
            chosen.append((REFERENCE, disguise(stills.reference[clip], seed)))
        videos.append(chosen)
    return Stills.of(videos, settings.num_places, stills.reference[0])


def choose_known_frames(stills: ClipStills, kinds: tuple[str, ...]) -> Stills:
    """Choose those that an image-to-video prior is given in its own way."""
    videos = []
    for _, seed, keyframes in _clips(stills):
        draws = torch.rand(len(kinds), generator=generator_for(seed, "known frames"))
        videos.append([keyframes[n] for n, kind in enumerate(kinds) if draws[n] < KNOWN_SHARES[kind]])
    return Stills.of(videos, len(kinds), stills.reference[0])


def with_bare_prompts(text: Tensor, bare: Tensor, stills: Stills, seeds: list[int], share: float) -> Tensor:
    """Of the clips that have a still, give a share one of the `bare` encoded prompts in place of their own."""
    prompts = list(text)
    for clip, seed in enumerate(seeds):
        chance, which = torch.rand(2, generator=generator_for(seed, "bare prompt")).tolist()
        if chance < share and stills.frames[clip].max() >= REFERENCE:
            prompts[clip] = bare[int(which * len(bare))].to(text)
    return torch.stack(prompts)
