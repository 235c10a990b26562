"""Download from the Hugging Face hub: say how much first, check that it fits, or read just one tensor."""

import json
import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path

from huggingface_hub import cached_assets_path, constants, get_session, hf_hub_url, model_info, snapshot_download
from huggingface_hub.errors import DryRunError, HfHubHTTPError
from huggingface_hub.utils import build_hf_headers, disable_progress_bars, hf_raise_for_status
from safetensors.torch import load_file
from torch import Tensor

from c2r.console import say
from c2r.errors import UserError
from c2r.files import staged

LARGE_DOWNLOAD = 5e7
VARIANTS = ("*.*.safetensors", "*.index.*.json", "*.bin.index.json")
"""Other copies of the same weights, such as `model.fp16.safetensors`."""

_announced: set[str] = set()
"""Files in the cache. A model is announced whole, and then downloaded in parts."""


def announce_download(
    repository: str, patterns: list[str], revision: str | None = None, licence: str | None = None
) -> None:
    """Say the `download_notice` of files that are about to be downloaded, once."""
    if not _announced.issuperset(sizes := _missing_files(repository, patterns, revision)):
        say(f"Downloading {_notice(repository, sum(sizes.values()), licence)}")
        _announced.update(sizes)


def download_notice(repository: str, patterns: list[str], licence: str | None = None) -> str | None:
    """Give the size and the licence of files that are not cached yet, if they are large, and the disk's free space.

    `licence` defaults to the one on the repository's card. Files that would not fit on the disk are refused.
    """
    sizes = _missing_files(repository, patterns, None)
    return _notice(repository, sum(sizes.values()), licence) if sizes else None


def _missing_files(repository: str, patterns: list[str], revision: str | None) -> dict[str, int]:
    if Path(repository).is_dir():
        return {}
    try:
        with disable_progress_bars():
            files = snapshot_download(
                repository, revision=revision, allow_patterns=patterns, ignore_patterns=list(VARIANTS), dry_run=True
            )
    except DryRunError:  # offline or refused: the download itself then uses the cache, or says why it cannot
        return {}
    sizes = {file.local_path: file.file_size or 0 for file in files if file.will_download}
    if (size := sum(sizes.values())) < LARGE_DOWNLOAD:
        return {}
    if size > (free := _free_space()):
        raise UserError(
            f"{repository} needs {size / 1e9:.1f} GB more in {constants.HF_HUB_CACHE}, which has {free / 1e9:.1f} GB "
            "free; make room, or set HF_HOME to a folder on a larger disk."
        )
    return sizes


def _free_space() -> int:
    Path(constants.HF_HUB_CACHE).mkdir(parents=True, exist_ok=True)
    return shutil.disk_usage(constants.HF_HUB_CACHE).free


def _notice(repository: str, size: int, licence: str | None) -> str:
    place = f"{constants.HF_HUB_CACHE} ({_free_space() / 1e9:.0f} GB free)"
    licence = licence or _licence_on_card(repository) or "not stated"
    return f"{size / 1e9:.1f} GB of {repository} to {place}. Licence: {licence}."


def _licence_on_card(repository: str) -> str | None:
    """A mirror may serve files and no cards."""
    with suppress(HfHubHTTPError):
        card = model_info(repository).card_data
        return (card.get("license_name") or card.get("license")) if card else None
    return None


def download(repository: str, patterns: list[str], revision: str | None = None) -> Path:
    """Download the files that match, announced, and return the snapshot's folder, which is named after its commit."""
    announce_download(repository, patterns, revision)
    options = {"revision": revision, "allow_patterns": patterns, "ignore_patterns": list(VARIANTS)}
    return Path(snapshot_download(repository, **options))  # type: ignore[call-overload]


def remote_tensor(repository: str, commit: str, file: str, name: str) -> Tensor:
    """Read one tensor of a safetensors file by range requests. It is kept under HF_HOME, for jobs that are offline."""
    kept = cached_assets_path("c2r", repository, commit) / f"{file.replace('/', '--')}--{name}"
    if not kept.is_file():
        read = partial(_read_range, hf_hub_url(repository, file, revision=commit))
        header_size = int.from_bytes(read(0, 8), "little")
        entry = json.loads(read(8, header_size))[name]
        start, end = entry["data_offsets"]
        header = json.dumps({name: entry | {"data_offsets": [0, end - start]}}).encode()
        content = len(header).to_bytes(8, "little") + header + read(8 + header_size + start, end - start)
        with staged(kept) as unfinished:
            unfinished.write_bytes(content)
    return load_file(kept)[name]


def _read_range(url: str, start: int, size: int) -> bytes:
    headers = build_hf_headers() | {"Range": f"bytes={start}-{start + size - 1}"}
    response = get_session().get(url, headers=headers, follow_redirects=True, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT)
    hf_raise_for_status(response)
    is_partial = response.status_code == 206  # a mirror may ignore the range
    return response.content if is_partial else response.content[start : start + size]
