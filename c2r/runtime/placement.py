"""Where frozen networks live, and in what type."""

from dataclasses import dataclass

import torch
from torch import nn
from torch.distributed.device_mesh import DeviceMesh

from c2r.runtime.blocks import shard


@dataclass(frozen=True)
class Placement:
    """Where frozen networks live.

    Args:
        device: This process's device.
        dtype: The type of the prior's experts and text encoder. Other networks are small and keep fp32 weights.
        mesh: If set, the ranks that share one copy of each network.
        offload_text_encoder: Keep the text encoder in main memory, and send it over a layer at a time.
    """

    device: torch.device
    dtype: torch.dtype = torch.float32
    mesh: DeviceMesh | None = None
    offload_text_encoder: bool = False

    def put(self, *networks: nn.Module) -> None:
        """Move frozen networks to the device, as shards if there is a mesh."""
        for network in networks:
            if self.mesh is not None:
                shard(network, self.mesh)
            network.to(self.device)
