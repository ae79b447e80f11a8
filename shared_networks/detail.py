"""A light full-resolution path. It is in neither paper, and off in the published networks."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shared_networks.patches import PATCH_SIZE


class DetailPath(nn.Module):
    """Adds to each logit a linear function of that voxel's own intensities, whose coefficients the tokens predict.

    A token cannot hold the 4³ voxels that it stands for, but it can say "here, bright in T1c means enhancing".
    The coefficients are interpolated between tokens, as in a guided filter, so edges follow the image.
    """

    def __init__(self, width: int, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.out_channels = out_channels
        self.norm = nn.LayerNorm(width)
        self.coefficients = nn.Linear(width, (1 + in_channels) * out_channels)

    def forward(self, x: Tensor, image: Tensor) -> Tensor:
        """(B, X/4, Y/4, Z/4, C) and (B, in_channels, X, Y, Z) -> (B, out_channels, X, Y, Z)."""
        terms = self.coefficients(self.norm(x)).permute(0, 4, 1, 2, 3).split(self.out_channels, dim=1)
        size = list(image.shape[2:])
        logits = _to_voxels(terms[0], size)
        for channel in range(image.shape[1]):
            logits = torch.addcmul(logits, _to_voxels(terms[channel + 1], size), image[:, channel : channel + 1])
        return logits


def _to_voxels(x: Tensor, size: list[int], factor: float = float(PATCH_SIZE)) -> Tensor:
    """Trilinear interpolation as three matrix products, whose backward pass is many times quicker on a CPU."""
    for voxels in size:
        tokens = torch.eye(x.shape[2], dtype=x.dtype, device=x.device)[None]
        weights = F.interpolate(tokens, scale_factor=factor, mode="linear")[0, :, :voxels]
        x = x.permute(0, 1, 3, 4, 2) @ weights
    return x
