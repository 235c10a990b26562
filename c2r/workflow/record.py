"""`train.json`: what each stage of a run was asked for, so that a resumed run never mixes two runs' outputs."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from c2r.errors import UserError, hide_secrets
from c2r.files import write_json
from c2r.workflow.stages import Stages, earlier_run

MAX_SHOWN = 60
type Requests = Mapping[str, Mapping[str, Any]]


class RunRecord:
    """The record in a run's folder, which may not exist yet. A folder that c2r did not make is refused."""

    def __init__(self, output: Path) -> None:
        self.path = output / "train.json"
        record = earlier_run(self.path, "training run") or {}
        self.scale: str | None = record.get("scale")
        self.requests: dict[str, dict[str, Any]] = record.get("settings", {})

    def require_same(self, stages: Stages, requests: Requests) -> None:
        """Refuse a change to any stage up to the last finished one. Later stages judge their own partial work."""
        names = [name for name in stages if name in requests]
        last = max((number for number, name in enumerate(names) if stages[name][0].exists()), default=-1)
        for name in names[: last + 1]:
            before, now = self.requests.get(name), _plain(requests[name])
            if before is None:
                raise UserError(f"{self.path.parent} was made without the stage `{name}`; choose another --output.")
            # A key that only one has came or went with a release of c2r.
            if key := next((key for key in now if key in before and before[key] != now[key]), None):
                values = [json.dumps(request[key], ensure_ascii=False) for request in (before, now)]
                is_brief = key != "footage" and max(map(len, values)) <= MAX_SHOWN
                change = f" ({values[0]} then, {values[1]} now)" if is_brief else ""
                raise UserError(
                    f"{self.path.parent} holds a run whose {name} had another `{key}`{change}; restore it, or choose "
                    f"another --output, to which --from {self.path.parent} carries what has been trained."
                )

    def has_changed(self, name: str, request: Mapping[str, Any]) -> bool:
        """Tell whether a stage is now asked for anything that it was not before."""
        return any(self.requests.get(name, {}).get(key) != value for key, value in _plain(request).items())

    def write(self, scale: str, requests: Requests) -> None:
        """Record this run."""
        write_json(self.path, {"scale": scale, "settings": self.requests | _plain(requests)})


def _plain(value: Any) -> Any:
    return json.loads(hide_secrets(json.dumps(value, default=str)))
