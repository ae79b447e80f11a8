"""The multiplicative convolution block (SwinVNETR, section 3.3)."""

from torch import Tensor, nn

from shared_networks.layers import Conv


class ConvBlock(nn.Module):
    """Two rounds of depthwise convolution, LayerNorm and PReLU gate the input (equations 5 to 7)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            *(nn.Sequential(Conv(width, 3, groups=width), nn.LayerNorm(width), nn.PReLU()) for _ in range(2))
        )

    def forward(self, x: Tensor) -> Tensor:
        """(B, X, Y, Z, C) -> (B, X, Y, Z, C)."""
        return self.gate(x) * x
