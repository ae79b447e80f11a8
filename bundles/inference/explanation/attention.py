"""Where SwinVNETR's non-local block looks from the tumour (its figure 7C)."""

import torch
from torch import Tensor
from torch.nn import functional as F

from bundles.inference.explanation.layers import to_voxels, watching
from shared_networks import SwinVNETR
from shared_networks.patches import PATCH_SIZE


def non_local_attention(network: SwinVNETR, image: Tensor, tumour: Tensor) -> Tensor:
    """(1, C, X, Y, Z) image and (X, Y, Z) mask -> (X, Y, Z) attention, averaged over the tumour's tokens.

    The encoder sees the whole brain at once here, so that attention is not cut off at a window's edge.
    """
    seen: list[Tensor] = []
    with torch.no_grad(), watching(network, {"non_local.theta": seen.append, "non_local.phi": seen.append}):
        deepest, _ = network.encode(image)
    queries, keys = (tokens[0, 0] for tokens in seen)
    stride = PATCH_SIZE * 2 ** (len(network.encoder) - 1)
    whole_tokens = F.pad(tumour.to(queries), [end for side in tumour.shape[::-1] for end in (0, -side % stride)])
    voxels = F.avg_pool3d(whole_tokens[None], stride, divisor_override=1).flatten()
    attention = voxels / voxels.sum().clamp(min=1) @ (queries @ keys.T).softmax(dim=1)
    return to_voxels(attention.reshape(1, *deepest.shape[1:4], 1), image.shape[2:])[0, 0]
