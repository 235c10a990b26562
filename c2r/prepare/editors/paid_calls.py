"""Calls to OpenAI's image-edit endpoint: counted against a cap, retried on passing errors, and cached on disk."""

import base64
import os
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any

from c2r.errors import UserError, one_line
from c2r.files import staged
from c2r.prepare.engine.jobs import Skip

try:
    import openai
except ModuleNotFoundError as error:
    raise UserError("This recipe needs the `openai` package; run: pip install 'c2r[openai]'") from error

RETRY_SECONDS = (2, 8, 30, 60, 120)
_NO_CREDIT = {
    "api_key_spend_limit_exceeded",
    "billing_hard_limit_reached",
    "credit_balance_exhausted",
    "insufficient_quota",
    "organization_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
    "project_spend_limit_exceeded",
}
"""An error's `code` or `type`. Most come with status 429, as rate limits do, but waiting does not help."""


class PaidCalls:
    """Keeps each answer in a folder, as `KEY.png` or `KEY.refused`, and one empty file in `calls/` for each call."""

    def __init__(self, folder: Path, max_calls: int, stop: threading.Event) -> None:
        self.folder, self.max_calls, self.stop = folder, max_calls, stop
        self.key = os.environ.get("OPENAI_API_KEY", "").strip()
        self.client = openai.OpenAI(api_key=self.key, max_retries=0) if self.key else None
        self.next_number, self.lock = 0, threading.Lock()
        self.key_locks: dict[str, threading.Lock] = {}
        self.no_credit: str | None = None

    def num_made(self) -> int:
        """Count the calls of every run and part so far."""
        return len(list(self.folder.glob("calls/*")))

    def is_answered(self, key: str) -> bool:
        """Tell whether an image or a refusal is kept under a key."""
        return any((self.folder / f"{key}{suffix}").exists() for suffix in (".png", ".refused"))

    def edit(self, key: str, label: str, request: Callable[[], dict[str, Any]]) -> Path:
        """Return the file of an edited image, asking for it only if it has never been answered."""
        image, refusal = self.folder / f"{key}.png", self.folder / f"{key}.refused"
        with self.key_locks.setdefault(key, threading.Lock()):  # a worker with the same still waits for this answer
            if not self.is_answered(key):
                content = self._call(request())
                with staged(image if isinstance(content, bytes) else refusal) as partial:
                    partial.write_bytes(content if isinstance(content, bytes) else content.encode())
        if not image.exists():
            raise Skip("edits that were refused", f"{label}: {refusal.read_text('utf-8')}")
        return image

    def _call(self, request: dict[str, Any]) -> bytes | str:
        """Return an image, or why there is none."""
        if self.client is None:
            raise UserError("OPENAI_API_KEY is not set; put your key in that environment variable.")
        waits = list(RETRY_SECONDS)
        while not self.stop.is_set():
            if self.no_credit:
                raise UserError(
                    f"The OpenAI account has no credit left, or is at a spending limit ({self.no_credit}); "
                    "add some or raise the limit, and run this again."
                )
            claim = self._claim()
            try:
                images = self.client.images.edit(**request).data
                return base64.b64decode(images[0].b64_json) if images and images[0].b64_json else "no image came back"
            except openai.APIError as error:
                status = getattr(error, "status_code", None)
                if error.code == "moderation_blocked":
                    return error.code
                if status and status < 500 and status != 408:  # a rejected request is not billed; others may be
                    self._release(claim)
                if _NO_CREDIT & {error.code, error.type}:
                    self.no_credit = error.code or error.type  # which stops the other workers too
                    continue
                if status == 401:  # OpenAI's own message quotes a part of the key
                    raise UserError("OpenAI does not accept OPENAI_API_KEY; set a valid key.") from None
                if not waits or (status and status < 500 and status not in (408, 409, 429)):
                    cause = one_line(str(error).replace(self.key, "…"), 300)
                    raise UserError(f"OpenAI did not make an edit; every answer so far is kept. ({cause})") from None
                delay = error.response.headers.get("retry-after", "") if status else ""  # type: ignore[attr-defined]
                self.stop.wait(max(waits.pop(0), min(float(delay), 600) if delay.isdecimal() else 0))
        raise CancelledError

    def _claim(self) -> Path:
        """Take one of the `max_calls` numbers. Creating a file either succeeds or fails, even between machines."""
        (self.folder / "calls").mkdir(parents=True, exist_ok=True)
        with self.lock:
            for number in range(self.next_number, self.max_calls):
                claim, self.next_number = self.folder / "calls" / str(number), number + 1
                try:
                    claim.touch(exist_ok=False)
                except FileExistsError:
                    continue
                return claim
        raise UserError(f"All {self.max_calls} paid calls are made and their answers kept; raise `max_calls` to go on.")

    def _release(self, claim: Path) -> None:
        with self.lock:
            claim.unlink()
            self.next_number = min(self.next_number, int(claim.name))
