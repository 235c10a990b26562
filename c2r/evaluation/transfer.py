"""`c2r export-pairs`: pseudo-coarse and real videos for the trainers of VACE and Editto."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from c2r.console import progress, say
from c2r.data.clips import ClipDataModule
from c2r.data.seeds import derive_seed, pick_look
from c2r.data.shards import INDEX
from c2r.errors import UserError
from c2r.exports.bridge import load_bridge
from c2r.exports.tensor_names import stable_parameters
from c2r.files import clear_leftovers, csv_text, require_vacant, write_json, write_text
from c2r.generation.coarsen import coarsen
from c2r.media.frames import Size, resize
from c2r.media.search import find_videos
from c2r.media.writer import write_video
from c2r.prepare.engine.stamps import content_hash
from c2r.prepare.recipes.clips import ClipRecipe
from c2r.runtime.precision import best_device
from c2r.runtime.pretrained import fingerprint
from c2r.runtime.tensors import to_frames

NUM_FRAMES = {"vace": 81, "editto": 73}
INSTRUCTION = "Turn this into photorealistic footage."
"""Editto is told what to do, and not what it will see."""


@dataclass
class PairExport:
    """The options are those of the command."""

    bridge: Path
    videos: Path
    output: Path
    trainer: str
    size: Size
    num_frames: int | None = None
    looks: list[str] | None = None
    prompt: str | None = None
    limit: int | None = None

    def run(self) -> None:
        """Work in `OUTPUT.partial`, which a second run picks up, and rename it when it is whole."""
        num_frames, coarsener = (
            self.num_frames or NUM_FRAMES[self.trainer],
            load_bridge(self.bridge).to(best_device()),
        )
        if num_frames % 4 != 1 or self.size[0] % 16 or self.size[1] % 16:
            raise UserError(
                "The trainers would trim these videos; give 4k + 1 --frames and a --size in multiples of 16."
            )
        looks = self.looks or coarsener.looks
        for look in looks:
            coarsener.bridge.index(look)
        is_shards = (self.videos / INDEX).is_file()
        sources = [content_hash(path) for path in ([self.videos / INDEX] if is_shards else find_videos(self.videos))]
        weights = fingerprint(stable_parameters(coarsener))
        work = self._work_folder([weights, sources, self.size, num_frames, looks, self.limit])
        shards = self.videos if is_shards else self._cut_clips(work / "clips", num_frames)
        clips = ClipDataModule(shards, self.size, num_frames, batch_size=1)
        examples, rows, num_uncaptioned = clips.examples("train"), [], 0
        count = min(len(examples), self.limit or len(examples))
        for position in progress(range(count), "Exporting", count):
            clip, names = examples[position], [f"{kind}/{position:06d}.mp4" for kind in ("real", "coarse")]
            if not (work / names[1]).exists():
                real = to_frames(clips.video(clip.yuv[0]))
                pseudo = coarsen(coarsener, real, pick_look(looks, int(clip.seed)), clips.fps)
                write_video(work / names[0], real, clips.fps)
                write_video(work / names[1], (resize(frame, self.size) for frame in pseudo), clips.fps)
            caption = clip.caption[0].strip() if self.trainer == "vace" else ""
            num_uncaptioned += self.trainer == "vace" and not (caption or self.prompt)
            rows.append((*names, caption or self.prompt or INSTRUCTION))  # the trainers read an empty one as NaN
        if num_uncaptioned:
            say(f"{num_uncaptioned} clips have no caption, so their prompt is '{INSTRUCTION}'; --prompt gives another.")
        write_text(work / "metadata.csv", csv_text(("video", "vace_video", "prompt"), rows))
        shutil.rmtree(work / "clips", ignore_errors=True)
        clear_leftovers(work)
        work.replace(self.output.resolve())
        print(f"{self.output / 'metadata.csv'}: {count} pairs of {num_frames} frames at {clips.fps:g} fps")

    def _work_folder(self, request: object) -> Path:
        output = self.output.resolve()
        work, stamp = output.with_name(f"{output.name}.partial"), {"request": f"{derive_seed(str(request)):016x}"}
        if not (work / "export.json").is_file() or json.loads((work / "export.json").read_bytes()) != stamp:
            require_vacant(work, "it is an unfinished export with other settings or videos, so remove it")
            write_json(work / "export.json", stamp)
        return work

    def _cut_clips(self, folder: Path, num_frames: int) -> Path:
        """Cut footage into clips, as `c2r prepare` would."""
        shape = {"size": self.size, "num_frames": num_frames, "max_samples": self.limit}
        ClipRecipe(input=self.videos, output=folder, val=0, test=0, crf=10, **shape).run()  # type: ignore[arg-type]
        return folder
