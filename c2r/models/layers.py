"""The one layer that the bridge's heads and both adapters are made of."""

import torch.nn.functional as F
from torch import Tensor, nn


class ZeroMLP(nn.Module):
    """LayerNorm, Linear, SiLU, Linear. The last starts at zero, so what it is added to starts unchanged."""

    def __init__(self, in_dim: int, hidden_dim: int, out_dim: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(in_dim)
        self.hidden = nn.Linear(in_dim, hidden_dim)
        self.out = nn.Linear(hidden_dim, out_dim)
        for parameter in (self.hidden.bias, self.out.weight, self.out.bias):
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        return self.out(F.silu(self.hidden(self.norm(x))))
