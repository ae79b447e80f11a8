"""Separates one skull-stripped sequence from its background."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bundles.core.errors import Refusal
from bundles.core.grid import Grid, Volume, bounding_box

# Stripped BraTS brains hold 1,084 to 1,910 ml, and heads at least 2,900.
MAX_BRAIN_ML = 2400
MIN_BRAIN_ML = 1
MAX_BRAIN_MM = 400
MAX_FILLED_SHARE = 0.9  # a brain fills about half of its bounding box


@dataclass(frozen=True, eq=False)
class Foreground:
    tissue: Volume  # float32, cropped to the brain, NaN outside it
    not_finite: Volume | None  # stray NaN and infinity outside this sequence's brain, but perhaps inside another's

    def on(self, grid: Grid) -> np.ndarray:
        if self.tissue.grid.steps_to(grid) is not None:
            return self.tissue.on(grid, outside=np.nan)
        # Dividing by the interpolated mask keeps the background's value out of the brain's edge.
        mask = np.isfinite(self.tissue.data)
        weight = Volume(mask.astype(np.float32), self.tissue.grid).on(grid, smooth=True)
        total = Volume(np.nan_to_num(self.tissue.data), self.tissue.grid).on(grid, smooth=True)
        return np.divide(total, weight, out=np.full_like(total, np.nan), where=weight > 0.499)


def find_foreground(volume: Volume) -> Foreground:
    """The background is whatever value most corners hold: zero, another constant, or NaN."""
    data = volume.data
    values, counts = np.unique(data[np.ix_(*([0, size - 1] for size in data.shape))], return_counts=True)
    background = values[counts.argmax()]
    mask, not_finite = data != background, None
    if data.dtype.kind == "f" and not (finite := np.isfinite(data)).all():
        mask &= finite
        not_finite = ~finite
    if not mask.any():
        raise Refusal(f"every voxel is {background:g}, so it holds no scan. Export the sequence again.")

    box = bounding_box(mask)
    mask, grid = mask[box], volume.grid[box]
    _check_is_brain(mask, grid)
    tissue = data[box].astype(np.float32)
    inside = tissue.T[mask.T]  # in the order that files store voxels, which is much quicker
    if inside.min() == inside.max():
        raise Refusal(f"its brain is {inside[0]:g} throughout, like a mask. Give the scan itself.")
    if not_finite is not None and (count := np.count_nonzero(_enclosed(mask) & not_finite[box])):
        raise not_finite_in_brain(count)
    if 0.01 < np.count_nonzero(inside < background) / inside.size < 0.99:
        mask |= _enclosed(mask)  # the background's value is a common one in tissue too
    np.copyto(tissue, np.nan, where=~mask)
    stray = Volume(not_finite, volume.grid) if not_finite is not None and np.isfinite(background) else None
    return Foreground(Volume(tissue, grid), stray)


def not_finite_in_brain(count: int | np.integer) -> Refusal:
    return Refusal(f"{count:,} voxel(s) inside the brain are NaN or infinite. Repair or export the sequence again.")


def _enclosed(mask: np.ndarray) -> np.ndarray:
    """The voxels outside `mask` that cannot reach the border. Much quicker than binary_fill_holes."""
    parts, _ = ndimage.label(np.pad(~mask, 1, constant_values=True))
    return (parts[1:-1, 1:-1, 1:-1] != parts[0, 0, 0]) & ~mask


def _check_is_brain(mask: np.ndarray, grid: Grid) -> None:
    voxels = np.count_nonzero(mask)
    millilitres, span = voxels * grid.voxel_mm3 / 1000, max(grid.spacing * grid.shape)
    if millilitres < MIN_BRAIN_ML or span > MAX_BRAIN_MM:
        raise Refusal(
            f"its content is {millilitres:.3g} ml and {span:.3g} mm across ({grid}), which is no brain. "
            "Check the voxel size and units in its header, and that it is skull-stripped."
        )
    if millilitres > MAX_BRAIN_ML or voxels > MAX_FILLED_SHARE * mask.size:
        raise Refusal(
            f"{millilitres:,.0f} ml of it ({voxels / mask.size:.0%} of its box) is not background, so it seems to "
            "have its skull. Skull-strip the sequences, for example with HD-BET or SynthStrip."
        )
