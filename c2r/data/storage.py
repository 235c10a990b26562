"""Read parts of files from a folder on disk, behind HTTP or in object storage."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import fsspec

from c2r.errors import UserError, hide_secrets, one_line

RETRY_SECONDS = (1, 4, 15, 60)
"""The waits after each failed request. A run of days must outlast a server's bad minute."""


class Folder:
    """A path, or a URL that fsspec can open, such as `https://…`, `s3://…` or `gs://…`."""

    def __init__(self, location: str | Path) -> None:
        self.is_remote = "://" in str(location)
        place, self.query = _split_query(str(location))
        self.location = place.rstrip("/") or "/"

    @classmethod
    def holding(cls, file: str) -> tuple[Self, str]:
        """Split a file's path or URL into its folder and its base name."""
        place, query = _split_query(file)
        folder, _, name = place.rpartition("/")
        return cls(folder + query), name

    def __str__(self) -> str:
        return hide_secrets(self.location + self.query)

    def path(self, name: str) -> str:
        """Return a file's path or URL. Only the base name counts, so an index cannot point outside its folder."""
        return f"{self.location}/{Path(name).name}{self.query}"

    def read(self, name: str, start: int | None = None, end: int | None = None, retry: bool = False) -> bytes:
        """Return a file, or a range of its bytes. With `retry`, a failed request is tried again."""
        return self._request(lambda system: system.cat_file(self.path(name), start=start, end=end), retry)

    def copy(self, name: str, destination: Path) -> None:
        """Fetch a file that may be too large to hold."""
        self._request(lambda system: system.get_file(self.path(name), str(destination)), retry=False)

    def size(self, name: str) -> int | None:
        """Return a file's length: 0 if it is missing, and None if its server does not say."""
        try:
            return self._request(lambda system: system.size(self.path(name)), retry=False)
        except (FileNotFoundError, NotADirectoryError):
            return 0

    def _request[T](self, request: Callable[[Any], T], retry: bool) -> T:
        if not self.is_remote:
            return request(fsspec.filesystem("file"))
        protocol = self.location.partition("://")[0]
        options = {"retries": 0} if protocol in ("http", "https") else {}  # fsspec's own retries log a URL's secrets
        try:  # looked up each time, since a connection does not survive the fork into a loader's worker
            system = fsspec.filesystem(protocol, **options)
        except (ImportError, ValueError) as error:
            raise UserError(f"Cannot open {self}: {one_line(error)}.") from error
        waits = list(RETRY_SECONDS if retry else ())
        while True:
            try:
                return request(system)
            except FileNotFoundError:
                raise
            except Exception as error:  # each back end has its own family of errors
                if "support range requests" in str(error):
                    fix = "serve the shards with one that honours them, as nginx does"
                    raise UserError(f"{self} ignores range requests; {fix}.") from error
                if not waits:
                    cause = one_line(str(error) or type(error).__name__, 200)
                    raise UserError(f"Cannot read {self}; check the address and your access. ({cause})") from error
                time.sleep(waits.pop(0))


def _split_query(location: str) -> tuple[str, str]:
    """Split an HTTP address from its query string, such as a signature, which goes with every request."""
    place, mark, query = location.partition("?")
    return (place, mark + query) if location.startswith(("http://", "https://")) else (location, "")
