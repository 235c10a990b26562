"""What makes two runs the same: the settings and the content of the inputs that decide the trained weights."""

import inspect
import json
import pkgutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self, get_args

from c2r.data.seeds import derive_seed
from c2r.errors import hide_secrets

_DECISIVE = ("model", "data", "seed_everything", "trainer.gradient_clip_val", "trainer.gradient_clip_algorithm")
_BATCH = ("data.batch_size", "data.global_batch_size", "trainer.accumulate_grad_batches")
_NOT_DECISIVE = (
    *("model.export_dir", "model.bundle_prior", "model.runtime", "model.sampling", "data.num_workers"),
    "model.allow_other_prior",
    # These count by their content or their product instead.
    *("model.bridge", "model.prior", "model.decoder", "model.extends", "model.hint.bridge", "model.encoder.name"),
    *("model.text_encoder", "model.init_from", "model.loras", "data.path", "data.paired_path", *_BATCH),
)
_UNKNOWN = "another value"


@dataclass
class RunIdentity:
    """One run, to compare with the run that wrote a checkpoint. Its length is apart, since a longer run continues."""

    settings: dict[str, str]
    """Every setting and input by its dotted name, as JSON."""
    defaults: set[str]
    """The names of those that have the value which their class declares."""
    max_steps: int

    @classmethod
    def of(cls, config: dict[str, Any], model: Any, data: Any, global_batch_size: int, max_steps: int) -> Self:
        """`config` is the resolved config of `fit`, as plain values."""
        inputs = {"frozen weights": model.identity(), "global batch": global_batch_size, **data.identity()}
        entries = [*_flatten(config, "", []), *((name, value, False) for name, value in inputs.items())]
        settings = {name: json.dumps(value, default=str) for name, value, _ in entries}
        return cls(settings, {name for name, _, is_default in entries if is_default}, max_steps)

    def stored(self) -> dict[str, Any]:
        """Return what a checkpoint keeps of it."""
        callbacks = [entry["class_path"] for entry in json.loads(self.settings["trainer.callbacks"]) or ()]
        return {"settings": _decisive(self.settings), "max_steps": self.max_steps, "callbacks": callbacks}

    def differences(self, checkpoint: dict[str, Any]) -> list[str]:
        """Describe each way in which this run is not the checkpoint's, or a longer one."""
        stamp, current = checkpoint.get("c2r", {}), _decisive(self.settings)
        stored = stamp["settings"] if "settings" in stamp else self._from_hashes(stamp)
        found = []
        for name in current | stored:
            before, now = _value(stored, name), _value(current, name)
            # A setting that the checkpoint lacks came with a later release, and changes nothing at its default.
            is_new = before == "unset" and name in self.defaults
            is_inner = any(name.startswith(f"{outer}.") for outer in current | stored)  # named once, by what holds it
            if before != now and not is_new and not is_inner:
                is_brief = max(len(before), len(now)) <= 60 and name != "frozen weights" and "shards" not in name
                found.append(f"`{name}` ({before} then, {now} now)" if is_brief else f"`{name}`")
        if (planned := stamp.get("max_steps", checkpoint["global_step"])) > self.max_steps:
            found.append(f"`trainer.max_steps` ({planned} then, {self.max_steps} now)")
        return found

    def added_callbacks(self, checkpoint: dict[str, Any]) -> list[str]:
        """Most callbacks only watch, so a run resumes with others. But a finished run cannot have run these."""
        before = checkpoint.get("c2r", {}).get("callbacks")
        return [name for name in self.stored()["callbacks"] if before is not None and name not in before]

    def _from_hashes(self, stamp: dict[str, Any]) -> dict[str, str]:
        """Migrate from checkpoint formats 1 and 2, which kept only a hash of each setting, and the module's name."""
        hashes, current = stamp.get("job", {}), self.settings
        known = {_hash(text): text for text in (*current.values(), "null")}
        known[_hash('"c2r.data.clips.ClipDataModule"')] = '"c2r.ClipDataModule"'
        known[_hash('"c2r.data.pairs.PairDataModule"')] = '"c2r.PairDataModule"'
        stored = {name: known.get(digest, _UNKNOWN) for name, digest in hashes.items()}
        is_same_class = json.loads(current["model.class_path"]).endswith(f".{stamp.get('module')}")
        is_same_batch = all(stored[name] == current[name] for name in _BATCH if name in stored)
        is_same = {
            "model.class_path": is_same_class,
            "global batch": bool(hashes) and is_same_batch,
            "training shards": stored.get("shards") == current["shards"],
            "paired shards": (stored.get("data.paired_path", "null") == "null") == (current["paired shards"] == "null"),
            **{name: True for name in _DECISIVE if name.startswith("trainer.")},  # not recorded
        }
        return _decisive(stored) | {name: current[name] if same else _UNKNOWN for name, same in is_same.items()}


def decisive_settings(config: dict[str, Any]) -> dict[str, str]:
    """Return, as JSON by their dotted names, the settings of a resolved config that decide what it trains."""
    return _decisive({name: json.dumps(value, default=str) for name, value, _ in _flatten(config, "", [])})


def _decisive(settings: dict[str, str]) -> dict[str, str]:
    def is_under(name: str, keys: Sequence[str]) -> bool:
        return any(f"{name}.".startswith(f"{key}.") for key in keys)

    inputs = ("frozen weights", "global batch", "training shards", "paired shards")
    return {
        name: hide_secrets(text)
        for name, text in settings.items()
        if is_under(name, (*_DECISIVE, *inputs)) and (name.endswith(".class_path") or not is_under(name, _NOT_DECISIVE))
    }


def _value(settings: dict[str, str], name: str) -> str:
    return settings.get(name, "set" if any(key.startswith(f"{name}.") for key in settings) else "unset")


def _hash(text: str) -> str:
    return f"{derive_seed(text):016x}"


def _flatten(node: dict[str, Any], prefix: str, classes: Sequence[Any]) -> Iterator[tuple[str, Any, bool]]:
    """Yield each leaf's name and value, and whether that is its default in one of the `classes` that take `node`."""
    if "class_path" in node:
        owner = pkgutil.resolve_name(node["class_path"])
        module = "c2r" if owner.__module__.startswith("c2r.") else owner.__module__  # c2r may move its classes
        yield f"{prefix}class_path", f"{module}.{owner.__qualname__}", False
        node, classes = node.get("init_args", {}) | node.get("dict_kwargs", {}), [owner]
    bases: list[Any] = [base for owner in classes if isinstance(owner, type) for base in reversed(owner.__mro__)]
    parameters = {name: p for base in bases for name, p in inspect.signature(base.__init__).parameters.items()}
    for name, value in node.items():
        hint, default = (parameters[name].annotation, parameters[name].default) if name in parameters else (None, ...)
        if isinstance(value, dict) and value:
            yield from _flatten(value, f"{prefix}{name}.", get_args(hint) or [hint])
        else:
            yield f"{prefix}{name}", value, json.dumps(value) == json.dumps(default, default=str)
