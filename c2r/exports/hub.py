"""Put an export on the Hugging Face hub, with a card that lists the licences it inherits."""

import json
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, HfApi, ModelCardData
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, LocalTokenNotFoundError

from c2r.console import say
from c2r.errors import UserError, one_line
from c2r.exports.format import EXPORTED_SUFFIXES, MANIFEST, NO_DERIVATIVES, licences, read_export, verify_export

_USES = {
    "model": 'c2r generate coarse.mp4 --model {} --prompt "a city street" --output real.mp4',
    "bridge": "c2r coarsen real.mp4 --bridge {} --look NAME --output coarse.mp4",
    "decoder": "hf download {} --local-dir decoder",
}


def push_export(
    folder: Path, repository: str, public: bool = False, encoder: str | None = None, prior: str | None = None
) -> str:
    """Upload in one commit, and return the address.

    Args:
        folder: An exported model, bridge or decoder.
        repository: `owner/name`.
        public: Let anyone see it. Otherwise a repository that is already public is refused.
        encoder: The hub id to record in place of the folder that the encoder was loaded from.
        prior: The same for the prior.
    """
    manifest = read_export(folder, *_USES)
    if barred := [name for name, terms in manifest["licences"].items() if terms == NO_DERIVATIVES]:
        raise UserError(
            f"{folder} comes from {barred[0]}, whose licence ({NO_DERIVATIVES}) bars sharing it; keep it here."
        )
    verify_export(folder)
    ids = {
        manifest[part]["name"]: name
        for part, name in {"encoder": encoder, "prior": prior}.items()
        if name and part in manifest
    }
    paths = sorted(path for path in folder.rglob("*") if path.suffix in EXPORTED_SUFFIXES and path.is_file())
    files: dict[str, Path | bytes] = {path.relative_to(folder).as_posix(): path for path in paths}
    for name in [name for name in files if Path(name).name == MANIFEST]:
        files[name] = json.dumps(_renamed(json.loads((folder / name).read_bytes()), ids), indent=1).encode()
    manifest = _renamed(manifest, ids)
    for part in ("encoder", "prior"):
        if Path(name := manifest.get(part, {}).get("name") or "").is_absolute():
            problem = (
                f"{folder} names its {part} by the folder {name}, which other machines lack; give its id as --{part}."
            )
            if public:
                raise UserError(problem)
            say(problem)
    files["README.md"] = model_card(manifest, repository).encode()
    hub = HfApi()
    try:
        address = hub.create_repo(repository, private=not public, exist_ok=True)
        if hub.repo_info(address.repo_id).private == public:
            fix = "make it public in its settings first" if public else "add --public, or choose another name"
            raise UserError(f"{repository} exists and is {'private' if public else 'public'}; {fix}.")
        operations = [CommitOperationAdd(name, content) for name, content in files.items()]
        hub.create_commit(address.repo_id, operations, commit_message=f"Upload a c2r {manifest['kind']}")
    except (HfHubHTTPError, HFValidationError, LocalTokenNotFoundError) as error:
        fix = "run `hf auth login` with a token that may write there"
        raise UserError(f"Cannot push to {repository}; {fix}. ({one_line(error, 200)})") from error
    return str(address)


def _renamed(manifest: dict[str, Any], ids: dict[str, str]) -> dict[str, Any]:
    """Put hub ids in place of folders. Among the licences, any other folder keeps only its last name."""
    parts = {key: manifest[key] for key in ("encoder", "prior") if key in manifest}
    named = {key: part | {"name": ids.get(part["name"], part["name"])} for key, part in parts.items()}
    inherited: dict[str, str] = {}
    for name, terms in manifest["licences"].items():
        inherited |= (
            licences(ids[name]) if name in ids else {Path(name).name if Path(name).is_absolute() else name: terms}
        )
    return manifest | named | {"licences": inherited}


def model_card(manifest: dict[str, Any], repository: str) -> str:
    """Write the README."""
    data = ModelCardData(library_name="c2r", license="other", tags=["c2r", "video-to-video"])
    terms = "\n".join(f"- `{name}`: {licence}" for name, licence in manifest["licences"].items())
    return (
        f"---\n{data.to_yaml()}\n---\n\n# {repository}\n\n"
        f"A {manifest['kind']} trained with c2r, an independent implementation of C2R# (arXiv 2610.28954). "
        "It holds safetensors and JSON, and loading it runs no code from here.\n\n"
        f"```sh\n{_USES[manifest['kind']].format(repository)}\n```\n\n"
        f"## Licences\n\nIt was trained with these models, and their terms apply to it:\n\n{terms}\n\n"
        "So may the terms of the data that it was trained on.\n"
    )
