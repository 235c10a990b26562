"""c2r's nodes for ComfyUI, which loads this folder from its `custom_nodes`."""

from typing import Any


def comfy_entrypoint() -> Any:
    """Return the extension. Only ComfyUI can import the nodes, and pytest imports this file too."""
    from .extension import C2RExtension

    return C2RExtension()
