"""The costliest steps again, with the same results, arranged for inference on a CPU.

There the time goes into moving memory. So these work in pieces that fit the cache, and along long rows.
"""

from itertools import product
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shared_networks.slicing import VALUES_PER_SLICE, in_slices
from shared_networks.window_groups import window_groups

if TYPE_CHECKING:
    from shared_networks.swin import WindowAttention

SLAB = 8  # voxels


def embed(x: Tensor, project: nn.Linear, factor: int) -> Tensor:
    """(B, X, Y, Z, in) -> (B, X/factor, Y/factor, Z/factor, out). A convolution spares the copy into patches."""
    kernel = project.weight.unflatten(1, [factor, factor, factor, -1]).movedim(-1, 1).contiguous()
    return F.conv3d(x.movedim(-1, 1), kernel, project.bias, stride=factor).movedim(1, -1)


def attend(x: Tensor, layer: "WindowAttention") -> Tensor:
    """(B, X, Y, Z, C) -> (B, X, Y, Z, C), a few windows at a time."""
    output = x.new_empty(x.shape)
    for group in window_groups(tuple(x.shape[1:4]), layer.window, layer.shifted):
        n, bias = len(group.offsets), layer.bias_at(group.offsets, x.dtype)
        slices = group.tokens.flatten().split(n * max(1, VALUES_PER_SLICE // (2 * n * layer.qkv.out_features)))
        for (given, result), tokens in product(zip(x.flatten(1, 3), output.flatten(1, 3), strict=True), slices):
            qkv = layer.qkv(given.index_select(0, tokens))
            q, k, v = qkv.view(len(tokens) // n, n, 3, layer.heads, -1).transpose(1, 3).unbind(2)
            values = F.scaled_dot_product_attention(q, k, v, attn_mask=bias.to(q.dtype))
            result.index_copy_(0, tokens, layer.project(values.transpose(1, 2).reshape(len(tokens), -1)).to(x.dtype))
    return output


def by_channel(maps: Tensor) -> Tensor:
    """(voxel, channel, C) -> (channel·voxel, C), so that one channel of all voxels comes out as one row."""
    return maps.transpose(0, 1).flatten(0, 1)


def inverse_spread(features: Tensor, eps: float) -> Tensor:
    """(channel, n) with a mean of zero -> (n,): what LayerNorm multiplies each column by."""
    total = features[0].float().square()
    for channel in features[1:]:
        total.addcmul_(channel, channel)
    return total.div_(len(features)).add_(eps).rsqrt_()


def guided(terms: Tensor, image: Tensor, weights: list[Tensor]) -> Tensor:
    """(B, 1 + in, out, x, y, z) and (B, in, X, Y, Z) -> (B, out, X, Y, Z). `weights` interpolate along each axis."""
    along_x, along_y, along_z = weights
    logits = image.new_empty((len(image), terms.shape[2], *image.shape[2:]))
    slabs = [slice(start, start + SLAB) for start in range(0, image.shape[2], SLAB)]
    reached = [along_x[:, slab].any(dim=1).nonzero()[[0, -1], 0].tolist() for slab in slabs]
    for term, coarse in enumerate(terms.unbind(1)):
        planes = (along_y.T @ (coarse @ along_z)).flatten(3)  # (B, out, x, Y·Z)
        for slab, (first, last) in zip(slabs, reached, strict=True):
            fine = (along_x[first : last + 1, slab].T @ planes[:, :, first : last + 1]).unflatten(3, image.shape[3:])
            if term:
                logits[:, :, slab].addcmul_(fine, image[:, term - 1 : term, slab])
            else:
                logits[:, :, slab] = fine
    return logits


def linear_head(x: Tensor, centred: Tensor, folded: Tensor, offset: Tensor, eps: float) -> Tensor:
    """(N, C) -> (N, voxel·out): each voxel's `folded` map, over the spread of its `centred` features, plus `offset`."""
    voxels, width, _ = centred.shape
    spread, maps = by_channel(centred), by_channel(folded)
    pairs = _by_pair(centred) if 2 * width > x.shape[1] + 2 else None  # where that is fewer products

    def logits(tokens: Tensor) -> Tensor:
        if pairs is None:
            scale = inverse_spread((spread @ tokens.T).view(width, -1), eps)
        else:
            scale = _variance(tokens, pairs).flatten().clamp_(min=0).add_(eps).rsqrt_()
        rows = torch.addcmul(offset[:, None], (maps @ tokens.T).view(len(offset), -1), scale)
        return _by_token(rows, voxels)

    return in_slices(logits, x, voxels * width)


def _by_pair(centred: Tensor) -> Tensor:
    """A voxel's variance is a quadratic form of the token. These are its coefficients, for each pair of channels once.

    (voxel, channel, C) -> (voxel, distance·C), where the distance from one channel to the other wraps around.
    """
    with torch.autocast("cpu", enabled=False):
        form = centred.mT @ centred / centred.shape[1]
    first = torch.arange(size := centred.shape[2])
    distance = torch.arange(size // 2 + 1)[:, None]
    return (form[:, first, (first + distance) % size] * torch.where(2 * distance % size == 0, 1, 2)).flatten(1)


def _variance(tokens: Tensor, pairs: Tensor) -> Tensor:
    """(N, C) -> (voxel, N). Its terms may cancel, so it is never in mixed precision."""
    tokens, size = tokens.to(pairs.dtype), tokens.shape[1]
    partners = tokens.repeat(1, 2).unfold(1, size, 1)[:, : size // 2 + 1]
    products = torch.mul(partners, tokens[:, None], out=tokens.new_empty(partners.shape))
    with torch.autocast("cpu", enabled=False):
        return (products.flatten(1) @ pairs.T).T


def activated_head(x: Tensor, maps: Tensor, norm: nn.LayerNorm, activation: nn.Module, classify: nn.Linear) -> Tensor:
    """(N, C) -> (N, voxel·out), where `maps` (voxel, channel, C) give each voxel's features, with a mean of zero."""
    voxels, width, _ = maps.shape
    centred = by_channel(maps)

    def logits(tokens: Tensor) -> Tensor:
        features = (centred @ tokens.T).view(width, -1)
        features.mul_(inverse_spread(features, norm.eps)).mul_(norm.weight[:, None]).add_(norm.bias[:, None])
        return _by_token(torch.addmm(classify.bias[:, None], classify.weight, activation(features)), voxels)

    return in_slices(logits, x, voxels * width)


def _by_token(rows: Tensor, voxels: int) -> Tensor:
    """(out, voxel·N) -> (N, voxel·out). In memory the rows stay whole, until they are laid out in space."""
    return rows.view(len(rows), voxels, -1).transpose(0, 1).flatten(0, 1).T
