"""Bring the manifest of an earlier format version up to date."""

from typing import Any


def migrate(manifest: dict[str, Any]) -> dict[str, Any]:
    """The names of its tensors are converted by `tensor_names`."""
    steps = (_from_version_1, _from_version_2, _from_version_3, _from_version_4, _from_version_5)
    for step in steps[manifest["format_version"] - 1 :]:
        manifest = step(manifest)
    return manifest


def _from_version_1(manifest: dict[str, Any]) -> dict[str, Any]:
    """Spell out what version 1 took for granted."""
    if "encoder" in manifest:
        manifest["encoder"]["add_mean"] = False
    implied: dict[str, dict[str, Any]] = {"decoder": {"architecture": "conv"}, "model": {"expert": None}}
    return manifest | implied.get(manifest["kind"], {})


def _from_version_2(manifest: dict[str, Any]) -> dict[str, Any]:
    if "encoder" in manifest:
        manifest["encoder"]["final_norm"] = False
    implied: dict[str, dict[str, Any]] = {"bridge": {"recipe": None}, "model": {"num_reinjections": 0}}
    return implied.get(manifest["kind"], {}) | manifest


def _from_version_3(manifest: dict[str, Any]) -> dict[str, Any]:
    if manifest["kind"] == "bridge":
        manifest["shape"]["context"] = None
    return manifest | {"context": None} if manifest["kind"] == "model" else manifest


def _from_version_4(manifest: dict[str, Any]) -> dict[str, Any]:
    if manifest["kind"] != "model":
        return manifest
    return manifest | {"stills": None, "widths": manifest["widths"] | {"fold": 1}}


def _from_version_5(manifest: dict[str, Any]) -> dict[str, Any]:
    if manifest["kind"] != "model":
        return manifest
    return manifest | {"loras": [], "sampling": {"sigmas": None, "renoise": False} | manifest["sampling"]}
