"""LPIPS on VGG-16, with the ImageNet weights taken from the hub."""

import hashlib
import io
import warnings
from pathlib import Path

import lpips
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from torch import Tensor, nn

from c2r.errors import UserError
from c2r.runtime.integrity import require_not_zeroed
from c2r.runtime.precision import device_precision
from c2r.runtime.pretrained import loading

VGG_WEIGHTS = "timm/vgg16.tv_in1k"
"""torchvision's VGG-16, which `lpips` would otherwise fetch as a pickle."""
PIXELS_PER_PASS = 2**16
"""Few enough that VGG's activations stay small, however long the video."""
CALIBRATION = Path(lpips.__file__).parent / "weights/v0.1/vgg.pth"
CALIBRATION_SHA256 = "a78928a0af1e5f0fcb1f3b9e8f8c3a2a5a3de244d830ad5c1feddc79b8432868"


def read_calibration(path: Path) -> dict[str, Tensor]:
    """Read LPIPS's linear weights.

    The file predates torch's zip format, which `weights_only` needs, so only these exact bytes are unpickled.
    """
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != CALIBRATION_SHA256:
        raise UserError(f"{path} is not the file that lpips 0.1.4 ships; reinstall that package.")
    return torch.load(io.BytesIO(content), "cpu", weights_only=False)


class Perceptual(nn.Module):
    """The `lpips` package's calibrated distance, frozen."""

    def __init__(self, weights: str | None = VGG_WEIGHTS) -> None:
        """`weights` is a hub id or a folder, holding `model.safetensors` with torchvision's key names.

        With None, the network stays on the meta device.
        """
        super().__init__()
        # lpips builds all of VGG, whose classifier takes seconds to initialise, and keeps only the trunk.
        with warnings.catch_warnings(action="ignore"), torch.device("meta"):
            self.lpips = lpips.LPIPS(net="vgg", pretrained=False, pnet_rand=True, verbose=False)
        self.requires_grad_(False).eval()
        if weights is None:
            self.to("meta")
            return
        self.lpips.scaling_layer = lpips.ScalingLayer()
        self.lpips.load_state_dict(read_calibration(CALIBRATION), strict=False, assign=True)
        with loading(weights):
            name = "model.safetensors"
            path = Path(weights, name) if Path(weights).is_dir() else hf_hub_download(weights, name)
            with safe_open(path, "pt") as file:
                keys = self.lpips.net.state_dict()
                trunk = {key: file.get_tensor(f"features.{key.partition('.')[2]}") for key in keys}
        require_not_zeroed(weights, trunk)
        self.lpips.net.load_state_dict(trunk, assign=True)
        self.to(memory_format=torch.channels_last)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        """Map two (batch, 3, height, width) in [0, 1] to (batch,) distances."""
        first, second = (x.contiguous(memory_format=torch.channels_last) for x in (first, second))
        return self.lpips(first, second, normalize=True).flatten().float()

    @torch.no_grad()
    def consecutive(self, frames: Tensor) -> Tensor:
        """Map (frames, 3, height, width) in [0, 1] to the distance from each frame to the next.

        Unlike `forward`, this passes each frame through VGG once.
        """
        distances, previous = [], [frames.new_empty(0)] * self.lpips.L
        for part in frames.split(max(1, PIXELS_PER_PASS // frames[0, 0].numel())):
            with device_precision(frames.device):
                images = self.lpips.scaling_layer(2 * part - 1).contiguous(memory_format=torch.channels_last)
                layers = self.lpips.net(images)
            terms = []
            for number, (layer, weights) in enumerate(zip(layers, self.lpips.lins, strict=True)):
                units = torch.cat([previous[number], F.normalize(layer.movedim(1, -1).float(), dim=-1, eps=1e-10)])
                terms.append(units.diff(dim=0).square_().mean((1, 2)) @ weights.model[-1].weight.flatten())
                previous[number] = units[-1:]
            distances.append(torch.stack(terms).sum(0))
        return torch.cat(distances)
