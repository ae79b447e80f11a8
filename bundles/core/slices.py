"""What thick slices do to a scan of 1 mm voxels."""

import numpy as np


def slice_weights(size: int, millimetres: float, offset: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """The (size, slices) matrix that averages a line of voxels into slices, and the one that interpolates them back."""
    edges, voxels = np.arange(-offset, size + millimetres, millimetres), np.arange(size)
    shares = (np.minimum(voxels[:, None] + 1, edges[1:]) - np.maximum(voxels[:, None], edges[:-1])).clip(min=0)
    filled = shares.any(axis=0)
    averaging, centres = shares[:, filled] / shares[:, filled].sum(axis=0), edges[:-1][filled] + (millimetres - 1) / 2
    spreading = [np.interp(voxels, centres, one) for one in np.eye(len(centres))]
    return averaging.astype(np.float32), np.array(spreading, np.float32)


def thickened(values: np.ndarray, axis: int, millimetres: float, offset: float = 0.0) -> np.ndarray:
    """Averages values into slices across an axis, and interpolates them back onto their own voxels."""
    matrix = np.matmul(*slice_weights(values.shape[axis], millimetres, offset))
    return np.moveaxis(np.moveaxis(values, axis, -1) @ matrix, -1, axis)
