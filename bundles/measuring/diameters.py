"""RANO's two diameters of a focus.

A diameter ends on enhancing tumour and runs inside the core. So it crosses a ring's necrosis, but no cavity or brain.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import pdist

from bundles.core.grid import Volume, bounding_box
from bundles.labels.regions import REGIONS

LEAST_MM, THICK_FROM_MM = 10, 5
MOST_POINTS = 300  # of a slice's outline, as every pair of them is tried
ON_OUTLINE = 0.2  # of the interpolated core. A line along a staircase of voxels dips under one half
BATCH = 2000


@dataclass(frozen=True, eq=False)
class Diameters:
    lines: np.ndarray  # (long and short, two ends, RAS)
    is_measurable: bool

    @property
    def millimetres(self) -> list[float]:
        vectors = self.lines[:, 1] - self.lines[:, 0]
        return np.linalg.norm(vectors, axis=1).tolist()


class _Slice:
    """Points are in millimetres from the centre of its first voxel."""

    def __init__(self, tissues: np.ndarray, spacing: np.ndarray) -> None:
        self.spacing, self.enhancing = spacing, REGIONS.mask("ET", tissues)
        self.core = REGIONS.mask("TC", tissues)
        edges = [np.argwhere(np.diff(self.enhancing, axis=axis)) + np.eye(2)[axis] / 2 for axis in range(2)]
        points = np.concatenate(edges) * spacing
        if len(points) > MOST_POINTS:
            around = points[np.argsort(np.arctan2(*(points - points.mean(axis=0)).T))]
            points = around[np.linspace(0, len(points) - 1, MOST_POINTS).astype(int)]
        self.outline = points
        self.at_most = float(pdist(points).max()) if len(points) else 0.0

    def _at(self, mask: np.ndarray, points: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(mask.astype(np.float32), np.moveaxis(points / self.spacing, -1, 0), order=1)

    def longest(self, longer_than: float) -> np.ndarray | None:
        lengths, pairs = pdist(self.outline), np.column_stack(np.triu_indices(len(self.outline), 1))
        order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths > longer_than)]
        for start in range(0, len(order), BATCH):
            lines = self.outline[pairs[order[start : start + BATCH]]]
            for samples in (9, 2 + int(2 * self.at_most / self.spacing.min())):  # the few rule most lines out
                along = np.linspace(lines[:, 0], lines[:, 1], samples, axis=1)
                lines = lines[(self._at(self.core, along) >= ON_OUTLINE).all(axis=1)]
            if len(lines):
                return lines[0]
        return None

    def across(self, line: np.ndarray) -> np.ndarray:
        """The longest diameter that meets `line` at a right angle."""
        length, step = float(np.linalg.norm(line[1] - line[0])), self.spacing.min() / 8
        normal = (line[1] - line[0])[::-1] * [1, -1] / length
        offsets = step * np.arange(-(middle := int(self.at_most / step) + 8), middle + 1)
        points = np.linspace(line[0], line[1], 3 + 2 * int(length))[:, None] + offsets[:, None] * normal
        runs = np.cumsum(self._at(self.core, points) < ON_OUTLINE, axis=1)
        ends = (runs == runs[:, [middle]]) & (self._at(self.enhancing, points) >= 0.5 - 1e-6)
        first, last = ends.argmax(axis=1), len(offsets) - 1 - ends[:, ::-1].argmax(axis=1)
        best = np.argmax((last - first) * ends.any(axis=1))
        return points[best, [first[best], last[best]]] if ends.any() else line[[0, 0]]


def diameters_of(focus: Volume, in_planes: Volume) -> Diameters:
    """Measures `in_planes`, which is the focus on any grid, on that grid's slices that are nearest to axial.

    The least size for being measurable follows the slices of `focus` itself.
    """
    box = bounding_box(REGIONS.mask("ET", in_planes.data))
    grid = in_planes.grid[tuple(slice(side.start - 1, side.stop + 1) for side in box)].canonical()
    tissues, spacing = in_planes.on(grid), grid.spacing
    tissues[[0, -1]], tissues[:, [0, -1]], tissues[..., [0, -1]] = 0, 0, 0
    slices = {index: _Slice(tissues[..., index], spacing[:2]) for index in range(grid.shape[2])}
    best, length, height = np.zeros((2, 2)), 0.0, 0
    # Of slices that are equally long, the one with the most tumour is taken.
    for index in sorted(slices, key=lambda n: (-round(slices[n].at_most, 3), -np.count_nonzero(slices[n].core))):
        if slices[index].at_most > length + 1e-3 and (line := slices[index].longest(length + 1e-3)) is not None:
            best, length, height = line, float(np.linalg.norm(line[1] - line[0])), index
    lines = np.array([best, slices[height].across(best)])
    voxels = np.concatenate([lines / spacing[:2], np.full((2, 2, 1), height)], axis=-1)
    shortest = np.linalg.norm(lines[:, 1] - lines[:, 0], axis=1).min()
    return Diameters(grid.to_world(voxels), _is_measurable(focus, shortest))


def _is_measurable(focus: Volume, shortest_mm: float) -> bool:
    scanned = focus.grid[bounding_box(REGIONS.mask("ET", focus.data))].canonical()
    slice_mm, across = scanned.spacing.max(), 2 - int(np.round(scanned.spacing[::-1], 2).argmax())
    least = 2 * slice_mm if slice_mm > THICK_FROM_MM + 0.01 else LEAST_MM
    return bool(round(shortest_mm, 1) >= round(least, 1) and scanned.shape[across] >= 2)
