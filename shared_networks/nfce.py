"""Neighbor-Feature Connection Enhancement (SwinBTS, section 3.2.3)."""

from torch import Tensor, nn

from shared_networks.layers import Conv


class NFCE(nn.Module):
    """A residual depthwise-separable convolution between a Swin stage and a change of resolution."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            nn.ReLU(),
            nn.Linear(width, width),
            Conv(width, 3, groups=width),
            nn.Linear(width, width),
            nn.LayerNorm(width),  # the authors' BatchNorm has no stable statistics on one or two crops
        )

    def forward(self, x: Tensor) -> Tensor:
        """(B, X, Y, Z, C) -> (B, X, Y, Z, C)."""
        return x + self.branch(x)
