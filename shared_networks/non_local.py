"""The non-local block (SwinVNETR, section 3.4)."""

from torch import Tensor, nn
from torch.nn import functional as F


class NonLocalBlock(nn.Module):
    """Lets every position attend to all others: x + W·softmax(θ(x)φ(x)ᵀ)g(x) (equations 8 to 13)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.theta = nn.Linear(width, width // 2)
        self.phi = nn.Linear(width, width // 2)
        self.g = nn.Linear(width, width // 2)
        self.project = nn.Linear(width // 2, width)

    def forward(self, x: Tensor) -> Tensor:
        """(B, X, Y, Z, C) -> (B, X, Y, Z, C)."""
        tokens = x.flatten(1, 3).unsqueeze(1)  # one head
        # Equation 11 has no 1/√d.
        y = F.scaled_dot_product_attention(self.theta(tokens), self.phi(tokens), self.g(tokens), scale=1.0)
        return x + self.project(y).reshape(x.shape)
