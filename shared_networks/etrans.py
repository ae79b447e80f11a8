"""The Enhanced Transformer (SwinBTS, section 3.4)."""

import math

from torch import Tensor, nn

from shared_networks.layers import MLP, Conv

HEADS = 8
GROUP_WIDTH = 8


class ETransAttention(nn.Module):
    """softmax(f(q ⊙ k)) ⊙ v, where f is a convolution and the softmax runs over each head's channels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        key_width = GROUP_WIDTH * math.ceil(2 * width / 3 / GROUP_WIDTH)
        self.heads = HEADS
        self.qkv_widths = [key_width, key_width, width]
        self.qkv = nn.Linear(width, sum(self.qkv_widths), bias=False)
        self.f = nn.Sequential(
            Conv(key_width, 7, groups=key_width // GROUP_WIDTH), nn.GELU(), nn.Linear(key_width, width)
        )
        self.project = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        """(B, X, Y, Z, C) -> (B, X, Y, Z, C)."""
        q, k, v = self.qkv(x).split(self.qkv_widths, dim=-1)
        weights = self.f(q * k).unflatten(-1, [self.heads, -1]).softmax(-1).flatten(-2)
        return self.project(weights * v)


class ETransBlock(nn.Module):
    """A transformer block with ETrans's attention in place of the usual one (equations 2 and 3)."""

    def __init__(self, width: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width)
        self.attention = ETransAttention(width)
        self.mlp_norm = nn.LayerNorm(width)
        self.mlp = MLP(width, dropout)

    def forward(self, x: Tensor) -> Tensor:
        """(B, X, Y, Z, C) -> (B, X, Y, Z, C)."""
        x = x + self.attention(self.attention_norm(x))
        return x + self.mlp(self.mlp_norm(x))
