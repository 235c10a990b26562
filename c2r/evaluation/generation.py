"""`c2r eval generation`: the metrics of the paper's Table 2, for any methods' folders of videos."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import torch

from c2r.console import progress, say
from c2r.errors import UserError
from c2r.evaluation.cases import Case, find_cases
from c2r.evaluation.comparison import Scores, compare_methods
from c2r.evaluation.external import TOOLS
from c2r.evaluation.fidelity import FIDELITY_COLUMNS, fidelity
from c2r.evaluation.reports.pages import VideoGrid, video_grid, write_results
from c2r.evaluation.reports.tables import Column
from c2r.evaluation.transfer import INSTRUCTION
from c2r.evaluation.truth import CAMERA_COLUMNS, TrueCamera
from c2r.evaluation.videos import Cut
from c2r.files import csv_text, write_text
from c2r.media.frames import Frames
from c2r.metrics.alignment import DinoDisplacement, FlowAgreement
from c2r.metrics.base import Clip, VideoMetric
from c2r.metrics.camera import CameraRotationError, CameraTranslationError
from c2r.metrics.flow import choose_flow
from c2r.metrics.frame_encoder import FrameEncoder
from c2r.metrics.perceptual import VGG_WEIGHTS, Perceptual
from c2r.metrics.quality import REALISM_QUESTION, BackgroundConsistency, Realism, SubjectConsistency
from c2r.models.encoder import DinoEncoder
from c2r.prepare.footage.captioner import VisionLanguageModel
from c2r.runtime.precision import best_device
from c2r.runtime.tensors import to_tensor

VBENCH_ENCODERS = ("facebook/dino-vitb16", "openai/clip-vit-base-patch32")
PATCH_SIZE, NUM_PREVIEWS, MAX_ANSWER_TOKENS = 16, 12, 16
CONTROL, TRUTH = "(control)", "(truth)"
"""What these videos are called beside the methods'."""


@dataclass
class GenerationTable:
    """The options are those of the command. `external` maps a tool to each method's result file."""

    controls: Path
    methods: Mapping[str, Path]
    cut: Cut
    encoder: str
    vbench: bool = False
    judge: str | None = None
    flow: str = "dis"
    external: Mapping[str, Mapping[str, Path]] = field(default_factory=dict)
    truth: Path | None = None
    vgg: str = VGG_WEIGHTS

    def write(self, output: Path) -> None:
        """Score, print, and write `generation.*` and VEFX's lists in `output`."""
        if self.cut.size[0] % PATCH_SIZE or self.cut.size[1] % PATCH_SIZE:
            raise UserError(
                f"--size is {self.cut.size[0]}x{self.cut.size[1]}; make both sides multiples of {PATCH_SIZE}."
            )
        if reserved := {CONTROL, TRUTH}.intersection(self.methods):
            raise UserError(f"A method cannot be called {reserved.pop()}; give it another name.")
        folders = {**self.methods, **({TRUTH: self.truth} if self.truth else {})}
        cases = find_cases(self.controls, folders)
        missing = {method: [case.name for case in cases if method not in case.outputs] for method in folders}
        common = [case for case in cases if len(case.outputs) == len(folders)]
        cameras = {case.name: TrueCamera.beside(case.outputs[TRUTH], self.cut) for case in common if self.truth}
        external, metrics = self._read_external(cases), self._metrics()
        perceptual = Perceptual(self.vgg).to(best_device()) if self.truth else None
        scores: Scores = {}
        grids: list[VideoGrid] = []
        shortened = []
        for number, case in enumerate(progress(common, "Scoring", len(common))):
            if not (videos := self._read(case, missing)):
                continue
            count = min(map(len, videos.values()))
            shortened += [case.name] * (count < len(videos[CONTROL]) - 1)
            videos = {name: frames[:count] for name, frames in videos.items()}
            clips = {name: Clip(to_tensor(frames, torch.device("cpu"))) for name, frames in videos.items()}
            scores[case.name] = {}
            for method in self.methods:
                row = {column.key: metric.score(clips[method], clips[CONTROL]) for column, metric in metrics.items()}
                if perceptual:
                    row |= fidelity(videos[method], videos[TRUTH], perceptual)
                if camera := cameras.get(case.name):
                    row |= camera.scores(clips[method].frames)
                row |= external[method].get(case.name, {})
                scores[case.name][method] = {key: value for key, value in row.items() if not math.isnan(value)}
            if len(grids) <= number * NUM_PREVIEWS / len(common):
                grids.append(video_grid(f"{case.name} {case.prompt}", videos, self.cut.fps, per_row=4))
        if not scores:
            raise UserError("No video could be read for every method; see the lines above.")
        tools = [TOOLS[tool] for tool, files in self.external.items() if files]
        columns = FIDELITY_COLUMNS * bool(self.truth) + CAMERA_COLUMNS * any(cameras.values())
        columns += [*metrics, *(column for tool in tools for column in tool.columns.values())]
        for method in self.methods:
            rows = [(c.control.resolve(), c.outputs[method].resolve(), c.prompt or INSTRUCTION) for c in common]
            write_text(output / f"vefx-{method}.csv", csv_text(("original_video", "edited_video", "instruction"), rows))
        categories = {case.name: case.category for case in common}
        notes = self._notes(len(scores), shortened, missing)
        results, tables, all_rows = compare_methods(scores, categories, columns, notes)
        settings = {"judge": self.judge, "encoder": self.encoder, "flow": self.flow, "cut": str(self.cut)}
        results |= {"missing": missing, "settings": settings, "videos": scores}
        write_results(output / "generation", results, tables, grids, all_rows)

    def _metrics(self) -> dict[Column, VideoMetric]:
        names = VBENCH_ENCODERS if self.vbench else (self.encoder, self.encoder)
        encoders = {name: FrameEncoder(name) for name in set(names)}
        subject, scene = (encoders[name] for name in names)
        dino = DinoEncoder.last_block(self.encoder, PATCH_SIZE)
        key, title = ("vbench_", "VBench ") if self.vbench else ("", "")
        metrics: dict[Column, VideoMetric] = {
            Column("dino_displacement", "DINO displacement ↓", 1): DinoDisplacement(dino),
            Column("flow_agreement", "flow agreement ↑"): FlowAgreement(choose_flow(self.flow)),
            Column("camera_rotation_error", "camera rotation ↓", 2): CameraRotationError(),
            Column("camera_translation_error", "camera translation ↓", 2): CameraTranslationError(),
            Column(f"{key}subject_consistency", f"{title}subject consistency ↑"): SubjectConsistency(subject),
            Column(f"{key}background_consistency", f"{title}background consistency ↑"): BackgroundConsistency(scene),
        }
        if self.judge:
            judge = VisionLanguageModel(self.judge, REALISM_QUESTION, MAX_ANSWER_TOKENS)
            metrics[Column("realism", "realism, model-judged ↑", 1)] = Realism(judge)
        return {column: metric.to(best_device()) for column, metric in metrics.items()}

    def _read_external(self, cases: list[Case]) -> dict[str, dict[str, dict[str, float]]]:
        external: dict[str, dict[str, dict[str, float]]] = {method: {} for method in self.methods}
        for tool, files in self.external.items():
            for method, path in files.items():
                if method not in self.methods:
                    raise UserError(f"--{tool} names '{method}', which is not one of {', '.join(self.methods)}.")
                matched = (case for case in cases if method in case.outputs)
                names = {
                    case.outputs[method].relative_to(self.methods[method]).as_posix(): case.name for case in matched
                }
                for video, scores in TOOLS[tool].read(path, names).items():
                    external[method].setdefault(names[video], {}).update(scores)
        return external

    def _read(self, case: Case, missing: dict[str, list[str]]) -> dict[str, Frames] | None:
        """Return the control's frames, and then each method's and the truth's."""
        videos = {}
        for method, path in {CONTROL: case.control, **case.outputs}.items():
            try:
                videos[method] = self.cut.read(path, min_frames=2)
            except UserError as error:
                say(f"Skipped: {error}")
                missing.setdefault(method, []).append(case.name)
        return videos if len(videos) > len(case.outputs) else None

    def _notes(self, count: int, shortened: list[str], missing: dict[str, list[str]]) -> list[str]:
        consistency = "VBench's encoders" if self.vbench else f"{self.encoder}, so its values are not VBench's"
        notes = [
            f"{count} videos at {self.cut}, with {self.flow.upper()} flow. Brackets hold 95% bootstrap intervals.",
            f"Consistency is VBench's formula on {consistency}. A frozen video would score 1 on it.",
        ]
        if self.judge:
            notes.append(f"Realism is model-judged, by {self.judge}.")
        if shortened:
            notes.append(f"{len(shortened)} videos, such as {shortened[0]}, are cut to a method's shorter output.")
        return notes + [
            f"{method} lacks {len(videos)} videos, such as {videos[0]}; they are left out for every method."
            for method, videos in missing.items()
            if videos
        ]
