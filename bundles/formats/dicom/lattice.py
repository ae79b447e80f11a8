"""Where a series' slices lie, worked out from the position of every frame."""

from collections.abc import Sequence

import numpy as np

from bundles.core.errors import Refusal
from bundles.core.grid import LPS_TO_RAS, Grid, affine_of

SAME_PLACE_MM = 0.05
MOST_ASTRAY = 0.25  # how far a slice may lie from the lattice, as a share of its step or of a pixel
UNEVEN = "slices are missing, or unevenly spaced"


def slice_numbers(depths: Sequence[float] | np.ndarray) -> np.ndarray:
    """Each frame's slice, counted along the normal. Frames at one depth share theirs."""
    order = np.argsort(depths)
    numbers = np.zeros(len(order), int)
    numbers[order[1:]] = np.cumsum(np.diff(np.take(depths, order)) > SAME_PLACE_MM)
    return numbers


def fitted_line(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first place and the step of evenly spaced `places`, by medians, so that one that is off moves neither."""
    span = max(1, len(places) // 2)
    strides = places[span:] - places[:-span]
    step = np.median(strides, axis=0) / span
    return np.median(places - np.multiply.outer(np.arange(len(places)), step), axis=0), step


def is_even(depths: np.ndarray) -> bool:
    """Whether slices at these rising depths fill a lattice."""
    if len(depths) < 2:
        return True
    first, step = fitted_line(depths)
    return bool(np.abs(depths - first - step * np.arange(len(depths))).max() <= MOST_ASTRAY * step)


def lattice(
    positions: np.ndarray, cosines: np.ndarray, pixel_mm: Sequence[float], size: tuple[int, int]
) -> tuple[Grid, np.ndarray]:
    """The grid of (columns, rows, slices), and each frame's slice in it.

    Args:
        positions: (frames, 3), each frame's first pixel in LPS.
        cosines: (frames, 6), the directions of its rows and columns.
        pixel_mm: between rows, and between columns.
        size: columns and rows.
    """
    across, down = np.median(cosines, axis=0).reshape(2, 3)
    across = across / np.linalg.norm(across)
    down = down - (down @ across) * across  # cosines are often rounded
    axes = np.column_stack([across, down / np.linalg.norm(down), np.cross(across, down) / np.linalg.norm(down)])
    own = positions @ axes
    numbers = slice_numbers(own[:, 2])
    places = np.array([own[numbers == number].mean(axis=0) for number in range(numbers.max() + 1)])
    if len(places) < 2:
        raise Refusal("it has one slice, which is not a volume. Export the whole series.")
    if not is_even(places[:, 2]):
        raise Refusal(f"{UNEVEN}. Export it again.")
    corner, (first, step) = np.median(own[:, :2], axis=0), fitted_line(places[:, 2])
    if np.abs(own[:, :2] - corner).max() > max(MOST_ASTRAY * max(pixel_mm), 2 * SAME_PLACE_MM) * 2:
        raise Refusal("its slices are not stacked straight above each other. Export it resampled.")
    affine = affine_of(axes * [pixel_mm[1], pixel_mm[0], step], axes @ [*corner, first])
    return Grid((*size, len(places)), LPS_TO_RAS @ affine), numbers
