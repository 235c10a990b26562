"""`c2r train`: choose the scale, print the plan, refuse what cannot finish, and run the stages."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path

from c2r.errors import UserError
from c2r.evaluation.videos import VideoSet
from c2r.files import claimed, clear_leftovers, require_writable
from c2r.prepare.engine.integrity import require_current
from c2r.prepare.engine.jobs import say_skipped
from c2r.prepare.engine.stamps import content_hash, short_hash
from c2r.workflow.downloads import Downloads, hub_loras
from c2r.workflow.estimates import Estimate, aligned, free_gb, require_room, stage_table
from c2r.workflow.origins import find_origins
from c2r.workflow.record import RunRecord
from c2r.workflow.scales import Hardware, Scale, largest_scale, load_scale
from c2r.workflow.stages import Stages, run_stages, set_aside
from c2r.workflow.training_run import TrainingRun

REPORT_FILES = {"gap": ["gap"], "report": ["report.html", "metrics.json"]}
"""The stages that nothing depends on, and their files. Asked for otherwise, they are done again."""


@dataclass
class TrainCommand:
    """The options are those of the command."""

    footage: Path
    output: Path
    scale: str | None = None
    configs: Sequence[Path] = ()
    overrides: Mapping[str, str] = field(default_factory=dict)
    origins: Sequence[str] = ()
    renders: Path | None = None
    dry_run: bool = False

    def run(self) -> None:
        """Go on from wherever the same command stopped. A dry run writes nothing, and needs no network."""
        require_writable(self.output)
        with nullcontext() if self.dry_run else claimed(self.output / "report.html"):
            record, hardware = RunRecord(self.output), Hardware.present()
            scale = load_scale(self.scale or record.scale or largest_scale(hardware), self.configs, self.overrides)
            origins = find_origins(self.origins, self.output)
            run = TrainingRun(self.footage, self.output, scale, origins, self._renders(scale))
            print(f"Scale: {scale.name}, which needs {scale.needs} and {scale.memory_gb:g} GB of main memory.")
            print(f"This machine has {hardware}.")
            for kind, origin in origins.items():
                print(f"The {kind} stage fine-tunes {origin}.")
            downloads = self._downloads(run)  # before the survey, which may take minutes
            stages, reports = run.stages(), self._report_requests(run)
            record.require_same(stages, run.requests())
            outdated = [name for name, request in reports.items() if record.has_changed(name, request)]
            estimates = self._plan(run, stages, outdated)
            self._require_footage(run)
            if self.dry_run:
                return
            if not hardware.meets(scale.needs) and not run.path("adapter").exists():
                raise UserError(
                    f"The scale {scale.name} needs {scale.needs}, and this machine has {hardware}; choose another "
                    "--scale, or lower `needs.gpus` and `needs.gpu_memory_gb` to try it anyway."
                )
            # Only a new run's outputs are counted: a stage that has begun holds an unknown part of its room.
            disk_gb = sum(one.disk_gb for one in estimates.values()) if record.scale is None else 0
            require_room([(self.output, disk_gb), (downloads.folder, downloads.gigabytes)])
            set_aside(self.output, [file for name in outdated for file in REPORT_FILES[name]])
            clear_leftovers(self.output)
            record.write(scale.name, run.requests() | reports)
            run_stages(stages, {name: estimate.seconds for name, estimate in estimates.items()})
        print(f"Open {self.output / 'report.html'}. The model is {run.path('adapter')}; give it to `c2r generate`.")

    def _renders(self, scale: Scale) -> VideoSet | None:
        renders = VideoSet(self.renders, scale.report.max_gap_videos) if self.renders else None
        if renders and len(renders.items) < 2:
            raise UserError(f"{self.renders} has only one render; give a folder of several.")
        return renders

    def _downloads(self, run: TrainingRun) -> Downloads:
        downloads = Downloads(model for kind in (*run.configs, "report") for model in run.pretrained(kind))
        print(f"\n{aligned([('pretrained model', 'download', 'licence'), *downloads.rows()])}")
        room = f"{downloads.folder}, which has {free_gb(downloads.folder):,.0f} GB free"
        print(f"Downloads: {downloads.gigabytes:,.1f} GB, to {room}.", flush=True)
        if not self.dry_run:
            downloads.require_access()
            Downloads(hub_loras(lora.source for lora in run.published_loras())).require_access()
        return downloads

    def _report_requests(self, run: TrainingRun) -> dict[str, dict[str, object]]:
        if not run.renders:
            return {"report": asdict(run.scale.report)}
        renders = {"renders": short_hash([content_hash(Path(str(item))) for item in run.renders.items])}
        return {"gap": renders, "report": asdict(run.scale.report) | renders}

    def _plan(self, run: TrainingRun, stages: Stages, outdated: Sequence[str]) -> dict[str, Estimate]:
        """Print the stages, and return the estimates of those that are left."""
        clips = run.surveys["clips"]
        held_out = ", ".join(f"{len(scenes)} for {split}" for split, scenes in clips.splits.items())
        print(f"\nFootage: {len(clips.plan.inputs):,} usable videos. Scenes held out: {held_out}.")
        print(f"Looks: {', '.join(run.looks)}.\n", flush=True)
        left = {name: run.estimate(name) for name in stages if name in outdated or not stages[name][0].exists()}
        print(stage_table({name: left.get(name) for name in stages}))
        print(f"The hours assume {run.scale.tflops:g} TFLOP/s on each device; give yours as tflops=N.")
        print(f"Output: {self.output}, which has {free_gb(self.output):,.0f} GB free.", flush=True)
        return left

    def _require_footage(self, run: TrainingRun) -> None:
        for kind, survey in run.surveys.items():
            if not survey.count("train"):
                say_skipped(survey.plan.skipped)
                raise UserError(f"{self.footage} gives no {kind} to train on; add videos that are long enough.")
            if run.path(kind).exists():
                require_current(survey.plan, run.path(kind))
