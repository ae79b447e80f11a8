"""Separates one skull-stripped sequence from its background, or finds that it still has its skull."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bundles.core.errors import Refusal
from bundles.core.grid import Grid, Volume, bounding_box
from bundles.core.morphology import dilated, eroded

# Stripped BraTS brains hold 1,084 to 1,910 ml, and heads at least 2,900.
MAX_BRAIN_ML = 2400
MIN_BRAIN_ML = 1
MAX_BRAIN_MM = 400
MAX_HEAD_MM = 600  # of the whole image, as noise fills it
PAD = 12
RINGING = 0.03  # of the brightest tissue
LEAST_HEAD_ML = 1000  # of a part of a head that could pass for a brain
MAX_FILLED_SHARE = 0.9  # a brain fills about half of its bounding box


@dataclass(frozen=True, eq=False)
class Foreground:
    tissue: Volume  # float32, cropped to the brain, NaN outside it
    not_finite: Volume | None  # stray NaN and infinity outside this sequence's brain, but perhaps inside another's

    @property
    def filled(self) -> Volume:
        """The brain with black around it, as a registration needs it."""
        black = min(0.0, float(np.nanmin(self.tissue.data)))
        padded = np.pad(np.nan_to_num(self.tissue.data, nan=black), PAD, constant_values=black)
        return Volume(padded, self.tissue.grid.padded(PAD))

    @property
    def mask(self) -> Volume:
        """The brain's mask at 1 mm."""
        grid = self.tissue.grid.canonical().at_one_mm()
        return Volume(np.isfinite(self.on(grid)), grid)

    def on(self, grid: Grid) -> np.ndarray:
        if self.tissue.grid.steps_to(grid) is not None:
            return self.tissue.on(grid, outside=np.nan)
        # Dividing by the interpolated mask keeps the background's value out of the brain's edge.
        mask = np.isfinite(self.tissue.data)
        weight = Volume(mask.astype(np.float32), self.tissue.grid).on(grid, smooth=True)
        total = Volume(np.nan_to_num(self.tissue.data), self.tissue.grid).on(grid, smooth=True)
        return np.divide(total, weight, out=np.full_like(total, np.nan), where=weight > 0.499)


def find_foreground(volume: Volume) -> Foreground | None:
    """Finds a stripped brain, or gives None for a head.

    The background is whatever value most corners hold: zero, another constant, or NaN.
    """
    data = volume.data
    values, counts = np.unique(data[np.ix_(*([0, size - 1] for size in data.shape))], return_counts=True)
    background = values[counts.argmax()]
    mask, not_finite = data != background, None
    if data.dtype.kind == "f" and not (finite := np.isfinite(data)).all():
        mask &= finite
        not_finite = ~finite
    if not mask.any():
        remedy = " or, to segment from the others, add --allow_missing true" if background == 0 else ""
        raise Refusal(f"every voxel is {background:g}, so it holds no scan. Export the sequence again{remedy}.")

    if _is_too_large(mask, volume.grid):
        mask = _without_ringing(data, mask, background)
    box = bounding_box(mask)
    mask, grid = mask[box], volume.grid[box]
    tissue = data[box].astype(np.float32)
    inside = tissue.T[mask.T]  # in the order that files store voxels, which is much quicker
    if inside.min() == inside.max():
        raise Refusal(f"its brain is {inside[0]:g} throughout, like a mask. Give the scan itself.")
    _check_size(mask, grid, is_head := _is_too_large(mask, grid) or _has_scalp(tissue, mask, grid))
    if is_head:
        return None
    if not_finite is not None and (count := np.count_nonzero(enclosed(mask) & not_finite[box])):
        raise not_finite_in_brain(count)
    if 0.01 < np.count_nonzero(inside < background) / inside.size < 0.99:
        mask |= enclosed(mask)  # the background's value is a common one in tissue too
    np.copyto(tissue, np.nan, where=~mask)
    stray = Volume(not_finite, volume.grid) if not_finite is not None and np.isfinite(background) else None
    return Foreground(Volume(tissue, grid), stray)


def not_finite_in_brain(count: int | np.integer) -> Refusal:
    return Refusal(f"{count:,} voxel(s) inside the brain are NaN or infinite. Repair or export the sequence again.")


def enclosed(mask: np.ndarray) -> np.ndarray:
    """The voxels outside `mask` that cannot reach the border. Much quicker than binary_fill_holes."""
    parts, _ = ndimage.label(np.pad(~mask, 1, constant_values=True))
    return (parts[1:-1, 1:-1, 1:-1] != parts[0, 0, 0]) & ~mask


def largest_part(mask: np.ndarray) -> np.ndarray:
    parts, count = ndimage.label(mask)
    return parts == np.bincount(parts[mask]).argmax() if count else mask


def _is_too_large(mask: np.ndarray, grid: Grid) -> bool:
    voxels = int(np.count_nonzero(mask))
    return voxels * grid.voxel_mm3 > 1000 * MAX_BRAIN_ML or voxels > MAX_FILLED_SHARE * mask[bounding_box(mask)].size


def _without_ringing(data: np.ndarray, mask: np.ndarray, background: float) -> np.ndarray:
    """Removes ripples from a brain's mask.

    Spline resampling leaves ripples of either sign around a stripped brain. The air around a head has no sign.
    """
    level = np.float32(np.nan_to_num(background))
    sample = data[::3, ::3, ::3][mask[::3, ::3, ::3]] - level
    faintest = RINGING * np.percentile(sample, 99) if sample.size else 0
    ripples = sample[np.abs(sample) < faintest]
    if ripples.size <= 0.2 * sample.size or not 0.3 < np.mean(ripples < 0) < 0.7:
        return mask
    brain = largest_part(ndimage.binary_opening(mask & (data >= level + faintest)))
    return brain | enclosed(brain) if brain.any() else mask


def _has_scalp(tissue: np.ndarray, mask: np.ndarray, grid: Grid) -> bool:
    """A slab of a head whose air was set to zero can be as small as a brain, but has a dark skull under bright skin."""
    if np.count_nonzero(mask) * grid.voxel_mm3 < 1000 * LEAST_HEAD_ML:
        return False
    steps = np.maximum(1, np.rint(3 / grid.spacing)).astype(int)
    every = tuple(slice(None, None, step) for step in steps)
    is_cut = [np.moveaxis(mask, axis, 0)[[0, -1]].mean() > 0.2 for axis in range(3)]  # the slab's faces are no surface
    values, inside = np.nan_to_num(tissue[every]), mask[every]
    for axis, mode in enumerate("edge" if cut else "constant" for cut in is_cut):
        margins = [(4, 4) if each == axis else (0, 0) for each in range(3)]
        values, inside = (np.pad(part, margins, mode) for part in (values, inside))  # type: ignore[call-overload]
    closed = eroded(dilated(inside, 3), 3, outside=True)
    depth = ndimage.distance_transform_edt(closed, steps * grid.spacing)
    layers = [values[(depth > start) & (depth <= start + 3.5)] for start in np.arange(0, 21, 3.5)]
    if not all(layer.size for layer in layers):
        return False
    profile = np.array([np.median(layer) for layer in layers]) - min(0, values[inside].min())
    skull = 1 + int(profile[1:-1].argmin())
    return bool(profile[skull] < 0.65 * min(profile[:skull].max(), profile[skull + 1 :].max()))


def _check_size(mask: np.ndarray, grid: Grid, is_head: bool) -> None:
    millilitres, span = np.count_nonzero(mask) * grid.voxel_mm3 / 1000, max(grid.spacing * grid.shape)
    if millilitres < MIN_BRAIN_ML or span > (MAX_HEAD_MM if is_head else MAX_BRAIN_MM):
        raise Refusal(
            f"its content is {millilitres:.3g} ml and {span:.3g} mm across ({grid}), which is no brain. "
            "Check the voxel size and units in its header."
        )
