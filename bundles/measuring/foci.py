"""The measurements in foci.csv. A focus is one enhancing mass with its necrosis, whatever edema surrounds it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bundles.core.grid import Grid, Volume, affine_of, bounding_box
from bundles.core.lesions import MIN_LESION_MM3, components
from bundles.labels.regions import REGIONS, Regions
from bundles.measuring.diameters import diameters_of

MOST_TARGETS = 5
THIN_WALL_MM = 2
LEAST_TURN_DEGREES = 0.5  # planes that differ less are taken as they are, and spared the interpolation


@dataclass(frozen=True)
class FocusFacts:
    """Points are in RAS millimetres."""

    lesion: int  # the number of the lesion that it lies in
    tc_ml: float
    et_ml: float
    lines: list[list[list[float]]]  # the ends of the long and the short diameter
    long_mm: float
    short_mm: float
    measurable: bool
    target: bool | None = None  # whether it counts towards the sum of products. None where that is not known

    @property
    def product_mm2(self) -> float:
        return round(self.long_mm * self.short_mm, 2)

    @property
    def centre(self) -> list[float]:
        return np.mean(self.lines[0], axis=0).round(2).tolist()


def in_usual_tissues(lesion: Volume, regions: Regions) -> Volume:
    """The lesion as necrosis, edema and enhancing tumour. What is in neither TC nor ET counts as edema."""
    if regions == REGIONS:
        return lesion
    inner = {
        name: regions.mask(name, lesion.data) if name in regions else np.zeros_like(lesion.data, bool)
        for name in REGIONS
    }
    return Volume(REGIONS.painted(np.array(list((inner | {"WT": lesion.data > 0}).values()))), lesion.grid)


def separate_foci(lesions: Sequence[Volume], regions: Regions) -> list[tuple[int, Volume]]:
    """Each focus's lesion and own tissues, from the one that enhances most. That is how they are numbered."""
    found = []
    for number, lesion in enumerate((in_usual_tissues(each, regions) for each in lesions), start=1):
        parts, _ = components(REGIONS.mask("TC", lesion.data))
        for part, box in enumerate(ndimage.find_objects(parts), start=1):
            found.append((number, Volume(lesion.data[box] * (parts[box] == part), lesion.grid[box])))
    large = [(number, focus) for number, focus in found if 1000 * _ml("ET", focus) > MIN_LESION_MM3 + 1e-3]
    return sorted(large, key=lambda each: -_ml("ET", each[1]))


def measure_focus(lesion: int, focus: Volume, planes: np.ndarray | None = None) -> FocusFacts:
    """Measures a focus in its own axial planes, or in `planes`, which are another visit's RAS axes as columns."""
    found = diameters_of(focus, _turned(focus, planes))
    long, short = (round(length, 1) for length in found.millimetres)
    sizes, lines = (_ml("TC", focus), _ml("ET", focus)), np.round(found.lines, 2).tolist()
    return FocusFacts(lesion, *sizes, lines, long, short, found.is_measurable and not _is_thin_wall(focus))


def targets_among(foci: Sequence[FocusFacts]) -> set[int]:
    """The numbers of the foci that a baseline chooses: the largest measurable ones."""
    measurable = [number for number, focus in enumerate(foci, start=1) if focus.measurable]
    return set(sorted(measurable, key=lambda number: -foci[number - 1].product_mm2)[:MOST_TARGETS])


def axes_of(grid: Grid) -> np.ndarray:
    """The unit vectors of its axes as columns, in the order and direction closest to RAS."""
    canonical = grid.canonical()
    return canonical.affine[:3, :3] / canonical.spacing


def _ml(region: str, focus: Volume) -> float:
    return round(np.count_nonzero(REGIONS.mask(region, focus.data)) * focus.grid.voxel_mm3 / 1000, 6)


def _is_thin_wall(focus: Volume) -> bool:
    """Whether its enhancing part is nowhere thicker than THIN_WALL_MM."""
    spacing = focus.grid.spacing
    depth = ndimage.distance_transform_edt(np.pad(REGIONS.mask("ET", focus.data), 1), spacing).max()
    # Depth runs between voxels' centres, and a slanting wall's staircase adds up to half a voxel.
    return bool(2 * depth - spacing.min() <= THIN_WALL_MM + spacing.min() / 2)


def _turned(focus: Volume, planes: np.ndarray | None) -> Volume:
    """The focus on a grid whose axial planes are `planes`. Its outline is interpolated, so that it gains no steps."""
    if planes is None or abs(planes[:, 2] @ axes_of(focus.grid)[:, 2]) > np.cos(np.radians(LEAST_TURN_DEGREES)):
        return focus
    padded = focus.grid.padded(1)
    steps = [*[min(1.0, *padded.spacing)] * 2, 1.0]
    grid = Grid((1, 1, 1), affine_of(planes * steps, padded.affine[:3, 3])).around(padded)
    masks = (Volume(mask.astype(np.float32), padded) for mask in REGIONS.masks(focus.on(padded)))
    tissues = REGIONS.painted(np.array([mask.on(grid, smooth=True) > 0.5 for mask in masks]))
    return Volume(tissues, grid)[bounding_box(tissues)] if REGIONS.mask("ET", tissues).any() else focus
