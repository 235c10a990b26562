"""Estimate inverse depth from one image, by a transformers model."""

import threading

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoImageProcessor, AutoModelForDepthEstimation

from c2r.media.frames import Frame
from c2r.runtime.precision import best_device
from c2r.runtime.pretrained import load_pretrained, loading

_METRIC_MODELS = ("zoedepth", "glpn", "depth_pro")


class DepthEstimator:
    """A depth model whose output is always inverse depth (disparity). It is thread-safe."""

    def __init__(self, name: str, device: torch.device | str | None = None) -> None:
        """Load a hub id or a folder, by default onto the best device."""
        with loading(name):
            self.processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        unused = ("neck.fusion_stage.layers.0.residual_layer1.",)  # which DPT's checkpoints leave out
        self.model = load_pretrained(AutoModelForDepthEstimation, name, unused, dtype=torch.float32)
        self.model.to(device or best_device())
        config, self.lock = self.model.config, threading.Lock()
        # Depth Anything and DPT predict inverse depth, up to a scale and a shift. Metric models predict depth.
        self.is_metric = getattr(config, "depth_estimation_type", "") == "metric" or config.model_type in _METRIC_MODELS

    @torch.no_grad()
    def __call__(self, image: Frame) -> NDArray[np.float32]:
        """Return (height, width) values of 0 or more, larger for what is nearer, in the model's own scale."""
        with self.lock:
            outputs = self.model(**self.processor(images=image, return_tensors="pt").to(self.model.device))
        size = [image.shape[:2]]
        padded = {"source_sizes": size} if self.model.config.model_type == "zoedepth" else {}
        [result] = self.processor.post_process_depth_estimation(outputs, target_sizes=size, **padded)
        values = result["predicted_depth"].float()
        return (1 / values.clamp(min=1e-3) if self.is_metric else values.relu()).cpu().numpy()
