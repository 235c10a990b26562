"""The recipe that stores latents, text embeddings and pseudo-controls once, for runs of many epochs."""

import json
from dataclasses import dataclass
from pathlib import Path

from jsonargparse.typing import PositiveInt

from c2r.console import progress, say
from c2r.data.clips import ClipDataModule, pack_cached
from c2r.data.seeds import derive_seed, pick
from c2r.data.shards import SPLITS, ShardReader, read_index, write_shards
from c2r.files import require_vacant
from c2r.models.conditioning import Conditioner
from c2r.models.placement import Placement
from c2r.models.precision import best_device, frozen_dtype


@dataclass(kw_only=True)
class CacheRecipe:
    """Clips to the tensors that the adapters train on. Each clip keeps one random look.

    Args:
        input: Shards of clips.
        output: The folder to make.
        bridge: An exported bridge.
        prior: A diffusers Wan folder or hub id.
        size: Width and height to train at.
        num_frames: Frames to train on.
        text_length: Tokens in a prompt, as the prior was trained.
        seed: Decides each clip's look.
    """

    input: Path
    output: Path
    bridge: Path
    prior: str
    size: tuple[PositiveInt, PositiveInt]
    num_frames: PositiveInt
    text_length: PositiveInt = 512
    seed: int = 0

    def run(self) -> None:
        require_vacant(self.output)
        index = read_index(self.input, "clips")
        clips = ClipDataModule(self.input, self.size, self.num_frames, batch_size=1)
        device = best_device()
        conditioner = Conditioner(self.bridge, self.prior, self.text_length)
        conditioner.place(Placement(device, frozen_dtype(device)), experts=[])
        conditioner.prior.check_clip(self.size, self.num_frames)
        looks = conditioner.coarsener.looks
        settings = {"size": self.size, "num_frames": self.num_frames, "fps": clips.fps}
        with write_shards(self.output, "cache", **settings, made_with=conditioner.identity) as writer:
            for split in SPLITS:
                reader = ShardReader(self.input, index, split)
                for number in progress(range(len(reader)), f"{self.output} ({split})"):
                    seed = derive_seed(self.seed, split, number)
                    with reader.decoding(number) as sample:
                        clip, origin = clips.decode(sample, seed), json.loads(sample["json"])
                    look = looks[pick(len(looks), seed, "look")]
                    tensors = conditioner(clip["video"].to(device), clip["caption"], look)
                    writer.add(split, origin["scene"], pack_cached(tensors, **origin, look=look))
        say(f"Cached {writer.count} clips in {self.output}.")
