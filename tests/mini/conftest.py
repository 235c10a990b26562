import pytest

from c2r.mini.experiments import datasets
from c2r.prepare.engine.config import load_recipe


@pytest.fixture(autouse=True)
def quick_runs(monkeypatch):
    """Shrink the work of a demo or an experiment that no test asserts on."""

    def with_two_validation_scenes(configs, overrides):
        return load_recipe(configs, {"val": 2} | overrides)

    monkeypatch.setattr(datasets, "load_recipe", with_two_validation_scenes)
    monkeypatch.setattr("c2r.evaluation.reports.intervals.NUM_RESAMPLES", 50)
