"""Voxel grids in world space, and moving values between them."""

from dataclasses import dataclass
from itertools import permutations, product

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

Box = tuple[slice, ...]

# Headers hold float32, and converters round them further. Both tolerances are in voxels.
STEP_TOLERANCE = 1e-4
OFFSET_TOLERANCE = 2e-2
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])  # DICOM and ITK use the first, and NIfTI and this project the second


def affine_of(matrix: ArrayLike, shift: ArrayLike) -> np.ndarray:
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = matrix, shift
    return affine


@dataclass(frozen=True, eq=False)
class Grid:
    shape: tuple[int, ...]
    affine: np.ndarray  # voxel index -> RAS millimetres

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_mm3(self) -> float:
        return float(np.prod(self.spacing))

    def to_world(self, voxels: ArrayLike) -> np.ndarray:
        """(..., 3) indices -> (..., 3) RAS millimetres."""
        return np.asarray(voxels) @ self.affine[:3, :3].T + self.affine[:3, 3]

    def to_voxels(self, points: ArrayLike) -> np.ndarray:
        return (np.asarray(points) - self.affine[:3, 3]) @ np.linalg.inv(self.affine[:3, :3]).T

    def moved(self, matrix: np.ndarray) -> "Grid":
        return Grid(self.shape, matrix @ self.affine)

    def matches(self, other: "Grid") -> bool:
        steps = self.steps_to(other)
        return self.shape == other.shape and steps is not None and np.array_equal(steps, np.eye(4))

    def __getitem__(self, box: Box) -> "Grid":
        """The same lattice over `box`, which may reach outside this grid."""
        shift = affine_of(np.eye(3), [side.start for side in box])
        return Grid(tuple(side.stop - side.start for side in box), self.affine @ shift)

    def padded(self, voxels: int) -> "Grid":
        """The same lattice, with this many more voxels on every side."""
        return self[tuple(slice(-voxels, size + voxels) for size in self.shape)]

    def canonical(self) -> "Grid":
        """The same voxels, with the axes in the order and direction closest to RAS."""
        cosines = self.affine[:3, :3] / self.spacing
        axes = list(max(permutations(range(3)), key=lambda order: np.abs(cosines[range(3), order]).sum()))
        steps = np.eye(3)[:, axes] * np.sign(cosines[range(3), axes])
        corner = (steps.sum(axis=1) < 0) * (np.array(self.shape) - 1)
        return Grid(tuple(self.shape[axis] for axis in axes), self.affine @ affine_of(steps, corner))

    def at_one_mm(self) -> "Grid":
        """A grid of 1 mm voxels over the same space, from the same corner."""
        step = 1 / self.spacing
        step[np.abs(step - 1) < 10 * STEP_TOLERANCE] = 1
        shape = np.ceil(self.shape / step - OFFSET_TOLERANCE)
        return Grid(tuple(int(size) for size in shape), self.affine @ affine_of(np.diag(step), (step - 1) / 2))

    def extent_of(self, other: "Grid") -> tuple[np.ndarray, np.ndarray]:
        """Where `other` starts and ends along each of this grid's axes, in voxels from this grid's corner."""
        corners = list(product(*((-0.5, size - 0.5) for size in other.shape)))
        here = self.to_voxels(other.to_world(corners)) + 0.5
        return here.min(axis=0), here.max(axis=0)

    def around(self, *others: "Grid") -> "Grid":
        """The smallest box of this lattice that holds all of `others`."""
        lows, highs = np.stack([self.extent_of(other) for other in others], axis=1)
        low = np.floor(lows.min(axis=0) + OFFSET_TOLERANCE)
        high = np.ceil(highs.max(axis=0) - OFFSET_TOLERANCE)
        return self[tuple(slice(int(start), int(stop)) for start, stop in zip(low, high, strict=True))]

    def nests_with(self, other: "Grid") -> bool:
        """Whether one grid lies within the other, as after cropping or padding but not after a shift."""
        slack = 0.51 * max(*self.spacing, *other.spacing)
        for outer, inner in ((self, other), (other, self)):
            low, high = outer.extent_of(inner)
            if (np.maximum(-low, high - outer.shape) * outer.spacing <= slack).all():
                return True
        return False

    def covers(self, other: "Grid") -> np.ndarray:
        """Marks each of `other`'s voxels whose centre lies in one of this grid's."""
        x, y, z = np.ogrid[tuple(map(slice, other.shape))]
        inside = np.ones(other.shape, bool)
        for row, size in zip(np.linalg.inv(self.affine) @ other.affine, self.shape, strict=False):
            in_plane, along = row[0] * x + row[1] * y + row[3], row[2] * z
            inside &= (along >= -0.5 - in_plane) & (along < size - 0.5 - in_plane)
        return inside

    def steps_to(self, other: "Grid") -> np.ndarray | None:
        """The whole-number map from `other`'s indices to this grid's, if both lie on one lattice."""
        exact = np.linalg.inv(self.affine) @ other.affine
        whole = np.rint(exact)
        error = np.abs(exact - whole)
        if error[:3, :3].max() > STEP_TOLERANCE or error[:3, 3].max() > OFFSET_TOLERANCE:
            return None
        return whole.astype(int) if np.abs(whole[:3, :3]).sum() == 3 else None

    def __str__(self) -> str:
        spacing = "×".join(f"{size:.3g}" for size in self.spacing)
        origin = ", ".join(f"{position:.1f}" for position in self.affine[:3, 3])
        return f"{'×'.join(map(str, self.shape))} voxels of {spacing} mm from ({origin})"


@dataclass(frozen=True, eq=False)
class Volume:
    data: np.ndarray  # (X, Y, Z)
    grid: Grid

    def __getitem__(self, box: Box) -> "Volume":
        return Volume(self.data[box], self.grid[box])

    def moved(self, matrix: np.ndarray) -> "Volume":
        """The same voxels at another place in world space."""
        return Volume(self.data, self.grid.moved(matrix))

    def on(self, grid: Grid, *, smooth: bool = False, outside: float = 0) -> np.ndarray:
        """The values on another grid: copied if it shares the lattice, else nearest or, if `smooth`, linear."""
        if (steps := self.grid.steps_to(grid)) is not None:
            return self._copied(grid, steps, outside)
        to_here = np.linalg.inv(self.grid.affine) @ grid.affine

        def sample(data: np.ndarray, order: int, mode: str) -> np.ndarray:
            return ndimage.affine_transform(
                data, to_here, output_shape=grid.shape, order=order, mode=mode, cval=outside
            )

        if not smooth:
            return sample(self.data, 0, "grid-constant")
        return np.where(self.grid.covers(grid), sample(self.data, 1, "nearest"), np.float32(outside))

    def _copied(self, grid: Grid, steps: np.ndarray, outside: float) -> np.ndarray:
        axes = np.abs(steps[:3, :3]).argmax(axis=0)
        data = self.data.transpose(axes)
        source, target = [], []
        for axis, own_axis in enumerate(axes):
            start = steps[own_axis, 3]
            if steps[own_axis, axis] < 0:
                data, start = np.flip(data, axis), data.shape[axis] - 1 - start
            first = max(0, -start)
            last = max(first, min(grid.shape[axis], data.shape[axis] - start))
            source.append(slice(first + start, last + start))
            target.append(slice(first, last))
        result = np.full(grid.shape, outside, data.dtype)
        result[tuple(target)] = data[tuple(source)]
        return result


def bounding_box(mask: np.ndarray, margin: int = 0) -> Box:
    """The smallest box around the non-zero voxels, widened within the array. Empty if there are none."""
    box = []
    front = np.asarray(mask.any(axis=1))  # one pass serves two axes
    for filled, size in zip(
        map(np.flatnonzero, (front.any(1), mask.any((0, 2)), front.any(0))), mask.shape, strict=True
    ):
        if not filled.size:
            return (slice(0, 0),) * mask.ndim
        box.append(slice(max(int(filled[0]) - margin, 0), min(int(filled[-1]) + 1 + margin, size)))
    return tuple(box)
