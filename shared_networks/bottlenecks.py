"""SwinBTS's bottleneck, with the alternatives to ETrans that its table 5 names but does not define."""

from torch import Tensor, nn
from torch.nn import functional as F

from shared_networks.etrans import ETransBlock
from shared_networks.layers import MLP, Conv
from shared_networks.swin import HEAD_WIDTH


class GlobalAttentionBlock(nn.Module):
    """A pre-norm transformer block over all positions."""

    def __init__(self, width: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.heads = width // HEAD_WIDTH
        self.attention_norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.project = nn.Linear(width, width)
        self.mlp_norm = nn.LayerNorm(width)
        self.mlp = MLP(width, dropout)

    def forward(self, x: Tensor) -> Tensor:
        """(B, X, Y, Z, C) -> (B, X, Y, Z, C)."""
        qkv = self.qkv(self.attention_norm(x)).flatten(1, 3).unflatten(-1, [3, self.heads, -1])
        q, k, v = qkv.transpose(1, 3).unbind(2)
        x = x + self.project(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(x.shape))
        return x + self.mlp(self.mlp_norm(x))


class ResidualConvBlock(nn.Module):
    """The input plus a branch of LayerNorm, GELU and a 3³ convolution."""

    def __init__(self, width: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.branch = nn.Sequential(nn.LayerNorm(width), nn.GELU(), Conv(width, 3), nn.Dropout(dropout))

    def forward(self, x: Tensor) -> Tensor:
        """(B, X, Y, Z, C) -> (B, X, Y, Z, C)."""
        return x + self.branch(x)


BLOCKS = {"etrans": ETransBlock, "transformer": GlobalAttentionBlock, "convolution": ResidualConvBlock}


class Bottleneck(nn.Module):
    """`depth` blocks of one kind, one more residual around them, and LayerNorm."""

    def __init__(self, kind: str, width: int, depth: int, dropout: float = 0.0) -> None:
        super().__init__()
        if kind not in BLOCKS:
            raise ValueError(f"bottleneck is {kind!r}, but must be none or one of {', '.join(BLOCKS)}.")
        if depth < 1:
            raise ValueError(f"bottleneck_depth is {depth}, but must be at least 1.")
        self.blocks = nn.Sequential(*(BLOCKS[kind](width, dropout) for _ in range(depth)))
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        """(B, X, Y, Z, C) -> (B, X, Y, Z, C)."""
        return self.norm(x + self.blocks(x))
