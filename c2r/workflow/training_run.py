"""The stages that take a folder of videos to an exported model and a report."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from c2r.data.batching import run_length
from c2r.errors import UserError
from c2r.evaluation.gap import evaluate_gap
from c2r.evaluation.videos import VideoSet
from c2r.exports.format import read_export
from c2r.files import write_text
from c2r.models.encoder import EncoderSpec
from c2r.planning.networks import Networks
from c2r.planning.plan import Layout
from c2r.prepare.engine.config import load_recipe
from c2r.priors.base import open_prior
from c2r.priors.sampling import Lora, Sampling
from c2r.training.checkpoints.identity import decisive_settings
from c2r.training.few_steps import few_step_setup
from c2r.training.launch.check import check
from c2r.training.launch.launcher import read_settings
from c2r.workflow.downloads import Pretrained, used_by_module, used_by_recipe, vgg
from c2r.workflow.estimates import Estimate
from c2r.workflow.footage import DataRecipe, Survey, clips_by_scene, hold_out
from c2r.workflow.origins import MADE_WITH
from c2r.workflow.processes import run_in_child
from c2r.workflow.report import write_report
from c2r.workflow.scales import Scale
from c2r.workflow.stages import Stages
from c2r.workflow.workspace import SHARDS, Workspace

NOUNS = {"pairs": "stills", "clips": "clips"}


class TrainingRun(Workspace):
    """Creating one reads the configs, and writes and downloads nothing.

    Args:
        footage: A folder of videos.
        output: The run's folder.
        scale: Its configs and settings.
        origins: The exports that the `bridge` and the `adapter` start from, if any.
        renders: The user's own coarse videos, to compare the looks with.
    """

    def __init__(
        self, footage: Path, output: Path, scale: Scale, origins: Mapping[str, Path], renders: VideoSet | None
    ) -> None:
        inherited = [MADE_WITH[kind] for kind in origins]
        configs = {kind: files for kind, files in scale.config_files().items() if kind not in inherited}
        super().__init__(output, configs, scale.settings)
        self.footage, self.scale, self.origins, self.renders = footage, scale, origins, renders
        paths = {kind: {"input": str(footage), "output": str(self.path(kind))} for kind in NOUNS}
        self.recipes = {kind: DataRecipe(configs[kind], paths[kind] | self.settings[kind]) for kind in NOUNS}
        self.looks = self.recipes["pairs"].load().looks
        self.resolved: dict[str, dict[str, Any]] = {}
        """The config of each stage that trains, before its length is fitted to the footage."""
        for kind in (kind for kind in configs if kind in SHARDS):
            with _naming(kind):
                self.resolved[kind] = read_settings(self.arguments(kind))
        self.networks = Networks(planned={str(self.path(kind)): self._model(kind) for kind in self.resolved})
        self._require_same_encoder()

    def defaults(self, kind: str) -> dict[str, Any]:
        settings = super().defaults(kind)
        if kind in self.origins:
            settings["from"] = self.origins[kind]
        if kind == "bridge":
            settings["model.looks"] = self.looks
        if kind == "decoder" and (encoder := self._inherited_encoder()):
            settings["model.encoder"] = asdict(encoder)
        if kind in self.resolved:
            settings["trainer.max_steps"] = self.num_steps(kind)
        return settings

    def init_args(self, kind: str) -> tuple[dict[str, Any], dict[str, Any]]:
        return self._model(kind), self.resolved[kind]["data"]["init_args"]

    def _model(self, kind: str) -> dict[str, Any]:
        return self.resolved[kind]["model"]["init_args"]

    def _inherited_encoder(self) -> EncoderSpec | None:
        origin = self.origins.get("adapter")
        return EncoderSpec.described(read_export(origin, "model")["encoder"]) if origin else None

    def _require_same_encoder(self) -> None:
        """The adapters would refuse the bridge's features, but only after it has trained."""
        if wanted := self._inherited_encoder():
            found = self.networks.decoder(self._model("bridge")["decoder"])[0].spec
            if asdict(found) | {"name": None} != asdict(wanted) | {"name": None}:
                raise UserError(
                    f"{self.origins['adapter']} reads blocks {wanted.blocks} of {wanted.name}, and this run's bridge "
                    f"would not; give the --scale that it was trained at, or its own bridge as another --from."
                )

    def published_loras(self) -> list[Lora]:
        """Return those that `model.distilled` will add, if any. This reads the prior's configs from the hub."""
        model = self._model("adapter")
        if not model["distilled"]:
            return []
        with _naming("adapter"):
            if "prior" in self.configs:
                raise UserError("A prior that the run trains has no published distillation; unset `model.distilled`.")
            return few_step_setup(open_prior(model["prior"]), Sampling(**model["sampling"] or {}), [], True)[1]

    def pretrained(self, kind: str) -> Iterator[Pretrained]:
        """List the models that a stage needs, but for those that the run makes."""
        if kind in self.recipes:
            yield from used_by_recipe(self.recipes[kind].load())
        elif kind in self.resolved:
            model = self._model(kind)
            yield from used_by_module({key: value for key, value in model.items() if key not in self.configs})
        elif kind == "report":
            yield vgg(self.scale.report.vgg)

    @cached_property
    def surveys(self) -> dict[str, Survey]:
        """What the pairs and the clips will be. Both hold out the same scenes."""
        held_out = hold_out(clips_by_scene(self.recipes["clips"]), self.scale.held_out)
        return {kind: Survey.of(recipe, held_out) for kind, recipe in self.recipes.items()}

    def num_steps(self, kind: str) -> int:
        """Fit a stage's length to the footage, unless the user has set it."""
        config, count = self.resolved[kind], self.surveys[SHARDS[kind]].count("train")
        batch, trainer = Layout.of(config).global_batch_size, config["trainer"]
        most = run_length(trainer["max_steps"], trainer["max_epochs"], batch, lambda: count)
        if not (length := self.scale.length.get(kind)) or "trainer.max_steps" in self.settings[kind]:
            return most
        return min(most, max(length.min_steps, math.ceil(length.epochs * count / batch)))

    def stages(self) -> Stages:
        """List every stage, in order."""
        stages: Stages = {}
        for kind in self.configs:
            passed = self.output / f"logs/check-{kind}.txt"
            if self.scale.check.get(kind) is not None and (passed.exists() or not self.path(kind).exists()):
                stages[f"{kind} check"] = passed, partial(self._check, kind, passed)
            stages[kind] = (self.path(kind), partial(self._prepare, kind)) if kind in NOUNS else self.stage(kind)
            if kind == "bridge" and self.renders:
                stages["gap"] = self.output / "gap/gap.json", partial(self._gap, self.renders)
        return stages | {"report": (self.output / "report.html", partial(write_report, self, self.scale.report))}

    def requests(self) -> dict[str, dict[str, Any]]:
        """Return all that decides each stage's shards or weights, apart from the stages before it."""
        requests = {kind: survey.request for kind, survey in self.surveys.items()}
        for kind, config in self.resolved.items():
            origin = self.origins.get(kind)
            requests[kind] = {key: json.loads(text) for key, text in decisive_settings(config).items()} | {
                "global batch": Layout.of(config).global_batch_size,
                "trainer.max_steps": self.num_steps(kind),
                "--from": origin and read_export(origin, "model", "bridge").get("crc32", origin.name),
                "prior": None if "prior" in self.configs or origin else self._model(kind).get("prior"),
                "loras": None if origin else self._model(kind).get("loras"),
            }
        return requests

    def estimate(self, name: str) -> Estimate:
        """Estimate one of `stages`."""
        cost, clips = self.scale.cost.get(name), self.surveys["clips"].count()
        if name in self.surveys:
            return Estimate.of_samples(self.surveys[name].count(), NOUNS[name], cost)
        if name in self.resolved:
            trainer = self.resolved[name]["trainer"] | {"max_steps": self.num_steps(name)}
            config = self.resolved[name] | {"trainer": trainer}
            is_cached = name == "adapter" and "cache" in self.configs
            cached = load_recipe(self.configs["cache"], self.settings["cache"]).control if is_cached else None
            return Estimate.of_training(config, self.scale.tflops, self.networks, cached)
        if name in ("cache", "report"):
            count = clips if name == "cache" else min(clips, self.scale.report.num_clips)
            return Estimate.of_samples(count, "clips", cost)
        return Estimate(f"{len(self.renders.items)} renders" if name == "gap" and self.renders else "a short trial")

    def launch(self, kind: str, arguments: Sequence[str]) -> None:
        self._run(kind, "fit", partial(super().launch, kind), arguments)

    def _prepare(self, kind: str) -> None:
        self.recipes[kind].load(**self.surveys[kind].splits).run()

    def _check(self, kind: str, passed: Path) -> None:
        self._run(kind, "check", check, [*self.arguments(kind), f"--min-psnr={self.scale.check[kind]}"])
        write_text(passed, "passed\n")

    def _run(self, kind: str, command: str, in_process: Callable[..., None], arguments: Sequence[str]) -> None:
        if Layout.of(self.resolved[kind]).num_devices > 1:
            run_in_child([command, *arguments])
        else:
            with _naming(kind):
                in_process(arguments)

    def _gap(self, renders: VideoSet) -> None:
        videos = VideoSet(self.footage, self.scale.report.max_gap_videos)
        evaluate_gap(self.path("bridge"), videos, renders, self.output / "gap")


@contextmanager
def _naming(kind: str) -> Iterator[None]:
    """The messages of `fit` name its own options, so say how `c2r train` takes them."""
    try:
        yield
    except UserError as error:
        hint = f"check.{kind}=DB" if "--min-psnr" in str(error) else f"{kind}.KEY=VALUE"
        has_setting = "`" in str(error) or " --" in str(error)
        raise UserError(f"{kind}: {error}" + f" Here, a setting is written as {hint}." * has_setting) from error
