"""The recipe that runs the VAE, the text encoder and the bridge once, for runs of several epochs."""

import json
import shutil
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import torch
from jsonargparse.typing import PositiveInt
from rich.filesize import decimal

from c2r.console import say
from c2r.data.augmentation import ControlAugmentation
from c2r.data.clips import ClipDataModule, pack_cached
from c2r.data.seeds import pick_look
from c2r.data.shards import SPLITS, ShardReader, Split, read_index
from c2r.data.stream import sample_seed
from c2r.errors import UserError
from c2r.prepare.engine.devices import use_device
from c2r.prepare.engine.jobs import Event, Packed, Plan, copying_jobs
from c2r.prepare.engine.recipe import Recipe
from c2r.priors.base import ENCODER_FOLDERS
from c2r.runtime.placement import Placement
from c2r.runtime.precision import frozen_dtype
from c2r.training.conditioning import Conditioner


@dataclass(kw_only=True)
class CacheRecipe(Recipe):
    """Clips to what the adapters train on. Each keeps the look and the frames of its first epoch on the fly.

    Args:
        input: Shards of clips: a folder or a URL.
        bridge: An exported bridge.
        prior: The video model's folder or hub id.
        size: Width and height to train at.
        num_frames: Frames to train on.
        text_length: Tokens in a prompt, as the prior was trained.
        control: Keep the pseudo-coarse `video`, or its DINO `features`, which also saves running the encoder but
            takes 600 MB a clip at the paper's size.
        crf: H.264 quality of that video; lower is better and larger.
        seed: The training run's `data.seed`.
        augmentation: The training run's `model.augmentation`. Features can only be augmented now, once for each
            training clip; a video is augmented afresh at each use, so this is not needed for one.
        stills: Also keep a reference and four keyframes of each clip, for a model or a prior that takes stills.
    """

    input: str | Path
    bridge: Path
    prior: str
    size: tuple[PositiveInt, PositiveInt]
    num_frames: PositiveInt
    text_length: PositiveInt = 512
    control: Literal["video", "features"] = "video"
    crf: int = 10
    seed: int = 0
    augmentation: ControlAugmentation | None = None
    stills: bool = False

    digest_ignores = (*Recipe.digest_ignores, "bridge", "prior", "augmentation", "stills")

    def plan(self) -> Plan:
        index = read_index(self.input, "clips")
        self.clips = ClipDataModule(self.input, self.size, self.num_frames, batch_size=1)
        self.conditioner = Conditioner(self.bridge, self.prior, self.text_length)
        if self.stills:
            self.clips.add_stills()
        readers = {split: self.clips.reader(split) for split in SPLITS}
        # The prior's fingerprint covers only its experts, but its VAE and text encoder make the cache.
        weights = sorted(file for part in ENCODER_FOLDERS for file in Path(self.prior, part).glob("*.safetensors"))
        jobs = [
            job
            for s, reader in readers.items()
            for job in copying_jobs(s, reader, partial(self._convert, s, reader), weights)
        ]
        shape = {"size": self.size, "num_frames": self.num_frames, "fps": self.clips.fps, "control": self.control}
        settings = {"kind": "cache", **shape, "made_with": self.conditioner.identity}
        inputs: list[object] = [self.conditioner.identity, [shard["sha256"] for shard in index["shards"]]]
        if self.augmentation and self.control == "features":
            settings["augmentation"] = self.augmentation
            inputs.append(self.augmentation)
        if self.stills:
            settings["stills"] = True
            inputs.append("stills")
        return Plan(settings, jobs, inputs)

    def start(self, plan: Plan, part: tuple[int, int]) -> bool:
        """Say what the cache will take, going by its first clip, and refuse a disk that is too small."""
        self.device, self.lock = use_device(part), threading.Lock()
        if self.device.type == "cpu" and not self.workers:
            self.num_workers = 1  # the models use every core already
        self.conditioner.place(Placement(self.device, frozen_dtype(self.device)), experts=[])
        self.conditioner.prior.shape.check_clip(self.size, self.num_frames)
        first = next((event for job in plan.jobs for event in job.make() if isinstance(event, Packed)), None)
        each = sum(len(content) for content in first.files.values()) if first else 0
        count = sum(job.expected for job in plan.jobs)
        self.output.parent.mkdir(parents=True, exist_ok=True)
        room = shutil.disk_usage(self.output.parent).free + sum(tar.stat().st_size for tar in self.work.glob("*.tar"))
        cost = f"The cache will take about {decimal(each * count)}: {count:,} clips of {decimal(each)}"
        if each * count > room:
            raise UserError(f"{cost}, but {self.output.parent} has room for {decimal(room)}; choose another output.")
        say(f"{cost}. There is room for {decimal(room)}.")
        return True

    def _convert(self, split: Split, reader: ShardReader, number: int) -> Iterator[Event]:
        seed = sample_seed(self.seed, 0, number)
        with reader.decoding(number) as sample:
            clip, origin = self.clips.decode_clip(sample, seed), json.loads(sample["json"])
        look = pick_look(self.conditioner.looks, seed)
        # Other threads decode and compress meanwhile. Each thread starts with the first GPU as its current one.
        with self.lock, torch.accelerator.device_index(self.device.index):
            tensors = self.conditioner(self.clips.video(clip.yuv[0].to(self.device)), clip.caption[0], look)
            if self.control == "features":
                coarse = tensors.pop("coarse")
                if self.augmentation and split == "train":
                    coarse = self.augmentation(coarse, seed)
                tensors["control"] = self.conditioner.control(coarse)
            tensors = {name: tensor.cpu() for name, tensor in tensors.items()}
        yield Packed(origin["scene"], pack_cached(tensors, self.clips.fps, self.crf, clip.stills, **origin, look=look))
