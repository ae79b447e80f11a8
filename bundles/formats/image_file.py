"""What every reader returns, and the limits that every header must meet."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from bundles.core.errors import Refusal
from bundles.core.grid import Grid

MAX_VOXELS = 2**29  # 60 BraTS volumes, or four sequences of 512³
MAX_SHEAR = 1e-3  # cosine of the angle between two axes


@dataclass(frozen=True)
class Header:
    channels: int
    description: str = ""
    grid: Grid | None = None  # of a NIfTI file that has one


@dataclass(frozen=True, eq=False)
class ImageFile:
    data: np.ndarray  # (X, Y, Z, channel)
    grid: Grid
    description: str = ""
    warnings: tuple[str, ...] = ()
    segments: Mapping[int, tuple[str, ...]] = field(default_factory=dict)  # what the file calls each of its values


def count_channels(shape: Sequence[int]) -> int:
    """Checks a header's shape before anything is allocated for it."""
    size = "×".join(map(str, shape))
    if math.prod(shape) > MAX_VOXELS:
        raise Refusal(f"its header claims {size} voxels, above the limit of {MAX_VOXELS:,}. Crop or downsample it.")
    if len(shape) < 3 or min(shape) < 1 or min(shape[:3]) < 2 or sum(length > 1 for length in shape[3:]) > 1:
        raise Refusal(f"it has {size} voxels, which is not a volume. Export the whole 3D scan.")
    return math.prod(shape[3:])


def checked_grid(shape: Sequence[int], affine: np.ndarray) -> Grid:
    if not np.isfinite(affine).all() or abs(np.linalg.det(affine[:3, :3])) < 1e-15:
        raise Refusal("its header has no usable voxel size or orientation. Convert the scan again from its source.")
    grid = Grid(tuple(int(size) for size in shape[:3]), affine)
    axes = affine[:3, :3] / grid.spacing
    if np.abs(axes.T @ axes - np.eye(3)).max() > MAX_SHEAR:
        raise Refusal("its axes are sheared, which viewers place differently. Resample it onto a rectangular grid.")
    return grid


def unreadable(cause: object) -> Refusal:
    return Refusal(f"it is damaged or not an image ({cause}). Copy or export it again.")


def no_orientation() -> Refusal:
    return Refusal(
        "its header gives no orientation, so left cannot be told from right. Convert the scan again from its source."
    )
