"""One vector for each frame, from DINO or CLIP, with frames prepared as VBench prepares them."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as transforms
from transformers import AutoConfig, AutoModel, CLIPVisionModelWithProjection
from transformers.image_utils import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from c2r.models.encoder import FRAMES_PER_PASS, IMAGENET_MEAN, IMAGENET_STD
from c2r.runtime.precision import device_precision
from c2r.runtime.pretrained import load_pretrained, loading
from c2r.runtime.tensors import to_unit

SIDE = 224


class FrameFeatures(NamedTuple):
    """Two (frames, dim) views: the class token, and the mean of the others. CLIP's embedding serves as both."""

    subject: Tensor
    scene: Tensor


class FrameEncoder(nn.Module):
    """A transformers ViT, DINOv2, DINOv3 or CLIP, frozen."""

    def __init__(self, name: str) -> None:
        super().__init__()
        with loading(name):
            config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        self.model_type: str = config.model_type
        model_class: Any = AutoModel
        if self.model_type == "clip":
            config.vision_config.projection_dim = config.projection_dim
            model_class, config = CLIPVisionModelWithProjection, config.vision_config
        # Some of these models are published only as pickles, of which transformers reads just the tensors.
        self.network = load_pretrained(model_class, name, ("pooler.",), config=config, use_safetensors=None)
        self.float().requires_grad_(False).eval()

    @torch.no_grad()
    def forward(self, frames: Tensor) -> FrameFeatures:
        """Take uint8 (frames, 3, height, width)."""
        with device_precision(self.network.device):
            parts = [self._encode(to_unit(part.to(self.network.device))) for part in frames.split(FRAMES_PER_PASS)]
        return FrameFeatures(*(torch.cat(view).float() for view in zip(*parts, strict=True)))

    def _encode(self, images: Tensor) -> tuple[Tensor, Tensor]:
        if self.model_type == "clip":
            images = transforms.resize(images, [SIDE], InterpolationMode.BICUBIC)
            images = transforms.normalize(transforms.center_crop(images, [SIDE]), OPENAI_CLIP_MEAN, OPENAI_CLIP_STD)
            embeddings = self.network(images).image_embeds
            return embeddings, embeddings
        images = transforms.normalize(transforms.resize(images, [SIDE]), IMAGENET_MEAN, IMAGENET_STD)
        options = {"interpolate_pos_encoding": True} if self.model_type == "vit" else {}
        tokens = self.network(images, **options).last_hidden_state
        return tokens[:, 0], tokens[:, 1:].mean(1)
