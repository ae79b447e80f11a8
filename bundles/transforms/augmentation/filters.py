"""Filters for crops. Blurring and resizing are matrix products, which on a CPU are far quicker than pooling."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F


def along(volume: Tensor, axis: int, *matrices: Tensor) -> Tensor:
    """Multiplies one spatial axis of (..., X, Y, Z) by each (old size, new size) matrix in turn."""
    for matrix in matrices:
        if axis == 0:
            volume = (matrix.T @ volume.flatten(-2)).unflatten(-1, volume.shape[-2:])
        else:
            volume = matrix.T @ volume if axis == 1 else volume @ matrix
    return volume


def _separably(volume: Tensor, matrices: Sequence[Tensor]) -> Tensor:
    for axis, matrix in enumerate(matrices):
        volume = along(volume, axis, matrix)
    return volume


def _distances(size: int) -> Tensor:
    return (torch.arange(size)[:, None] - torch.arange(size)).abs()


def box_mean(volume: Tensor, reach: int = 1) -> Tensor:
    """The mean of the voxels within `reach` along each axis. Beyond the border there are none."""
    windows = [(_distances(size) <= reach).float() for size in volume.shape[-3:]]
    return _separably(volume, [window / window.sum(dim=0) for window in windows])


def gaussian_blur(volume: Tensor, sigma: float) -> Tensor:
    """Blurs with a Gaussian of `sigma` voxels, cut off at three times that."""
    sigmas = [_distances(size) / sigma for size in volume.shape[-3:]]
    windows = [torch.exp(-0.5 * each.square()) * (each <= 3) for each in sigmas]
    return _separably(volume, [window / window.sum(dim=0) for window in windows])


def depth_in(mask: np.ndarray, limit: int) -> np.ndarray:
    """Each voxel's Euclidean distance to the nearest outside the mask, up to a `limit` of at most 11 voxels.

    With a limit, a few shifts of bytes do what takes SciPy's distance transform ten times as long.
    """
    squared = np.pad(mask, 1) * np.uint8(limit**2)
    for axis in range(3):
        before, after = np.moveaxis(squared.copy(), axis, 0), np.moveaxis(squared, axis, 0)
        for step in range(1, limit):
            np.minimum(after[step:], before[:-step] + np.uint8(step**2), out=after[step:])
            np.minimum(after[:-step], before[step:] + np.uint8(step**2), out=after[:-step])
    return np.sqrt(squared[1:-1, 1:-1, 1:-1], dtype=np.float32)


def resized(volume: Tensor, shape: Sequence[int]) -> Tensor:
    """Brings (..., X, Y, Z) to `shape`, by averaging where it shrinks and by linear interpolation where it grows."""
    sizes = zip(volume.shape[-3:], shape, strict=True)
    matrices = [F.interpolate(torch.eye(old)[None], new, mode="area" if new < old else "linear") for old, new in sizes]
    return _separably(volume, [matrix[0] for matrix in matrices])
