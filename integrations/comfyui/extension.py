"""What ComfyUI registers: the nodes, and the folder `models/c2r`."""

from pathlib import Path

import folder_paths
from comfy_api.latest import ComfyExtension, io

from .generate import C2RGenerate
from .inputs import MODEL_FOLDER
from .native import C2RApplyControl, C2REncodeVideo, C2RLoadModel, C2RSplitSigmas


class C2RExtension(ComfyExtension):
    """Nothing of c2r that is slow to import is loaded until a node runs."""

    async def on_load(self) -> None:
        folder_paths.add_model_folder_path(MODEL_FOLDER, str(Path(folder_paths.models_dir, MODEL_FOLDER)))

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [C2RLoadModel, C2REncodeVideo, C2RApplyControl, C2RSplitSigmas, C2RGenerate]
