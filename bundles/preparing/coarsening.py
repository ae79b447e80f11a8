"""A scan as it would be with thicker slices and fewer sequences, for comparing it with such a visit."""

import math
from dataclasses import replace

import numpy as np

from bundles.core.grid import Grid, affine_of
from bundles.core.resolution import ALIKE_MM, Resolution
from bundles.core.slices import thickened
from bundles.preparing.scan import Scan


def coarsened(scan: Scan, target: Resolution) -> Scan:
    """Averages each sequence into the target's slices, and blanks those that the target lacks."""
    image, brain = scan.image.copy(), scan.brain.copy()
    for index, name in enumerate(scan.sequences):
        if name not in target:
            image[index], brain[index] = 0, False
            continue
        for axis, (own, wanted) in enumerate(zip(scan.resolution[name], target[name], strict=True)):
            if wanted - own >= ALIKE_MM:
                # Its own slices have blurred it already, and blurs add in squares.
                image[index] = _in_slices(image[index], brain[index], axis, math.sqrt(wanted**2 - own**2 + 1))
    missing = tuple(name for name in scan.sequences if name not in target)
    steps = np.array(next(target[name] for name in scan.sequences if name in target))
    # The mask goes onto thick slices too, as diameters and RANO's least size depend on them.
    shape = tuple(np.ceil(scan.grid.shape / steps).astype(int).tolist())
    slices = Grid(shape, scan.grid.affine @ affine_of(np.diag(steps), (steps - 1) / 2))
    return replace(scan, image=image, brain=brain, input_grid=slices, missing=missing, resolution=target, label=None)


def _in_slices(image: np.ndarray, brain: np.ndarray, axis: int, millimetres: float) -> np.ndarray:
    total, weight = (thickened(each, axis, millimetres) for each in (image, brain))
    return np.divide(total, weight, out=np.zeros_like(image), where=brain)  # so that the brain's edge does not darken
