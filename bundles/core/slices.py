"""What thick slices do to a scan of 1 mm voxels."""

import numpy as np


def thick_slices(size: int, millimetres: float, offset: float = 0.0) -> np.ndarray:
    """The (size, size) matrix that averages a line of voxels into slices, and interpolates those back linearly."""
    edges, voxels = np.arange(-offset, size + millimetres, millimetres), np.arange(size)
    shares = (np.minimum(voxels[:, None] + 1, edges[1:]) - np.maximum(voxels[:, None], edges[:-1])).clip(min=0)
    filled = shares.any(axis=0)
    averaging, centres = shares[:, filled] / shares[:, filled].sum(axis=0), edges[:-1][filled] + (millimetres - 1) / 2
    return (averaging @ [np.interp(voxels, centres, one) for one in np.eye(len(centres))]).astype(np.float32)
