"""Reads a case into one checked scan on the working grid: near-RAS axes, 1 mm, cropped to the brain."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bundles.cases.case import Case
from bundles.cases.checks import check_label, check_sequences, not_aligned
from bundles.cases.foreground import MAX_BRAIN_MM, Foreground, find_foreground, not_finite_in_brain
from bundles.cases.grid import Grid, Volume
from bundles.cases.label_maps import LabelMap, read_label_map
from bundles.cases.readers import read_image
from bundles.cases.sequences import SEQUENCES
from bundles.errors import Refusal, about


@dataclass(frozen=True, eq=False)
class Scan:
    image: np.ndarray  # (4, X, Y, Z) float32 in the order of SEQUENCES, NaN where a sequence has no brain
    grid: Grid
    input_grid: Grid  # the T1c's, which outputs return to
    label: LabelMap | None
    warnings: tuple[str, ...]
    fingerprint: str


def read_scan(case: Case, *, with_label: bool = False, labels: str | None = None, check_swaps: bool = True) -> Scan:
    with about(f"Case {case.id}"):
        if case.problem:
            raise Refusal(case.problem)
        files = {name: f"{name} ({path})" for name, (path, _) in zip(SEQUENCES, case.sources, strict=True)}
        foregrounds, grids, warnings = _read_sequences(case, files)
        grid = _working_grid(foregrounds, files)
        image = np.stack([foreground.on(grid) for foreground in foregrounds.values()])
        warnings += check_sequences(dict(zip(SEQUENCES, image, strict=True)), files, check_swaps)

        brain = Volume(np.isfinite(image).any(axis=0), grid)
        for name, foreground in foregrounds.items():
            if foreground.not_finite and (count := np.count_nonzero(foreground.not_finite.on(grid) & brain.data)):
                with about(files[name]):
                    raise not_finite_in_brain(count)
        label = _aligned_label(case, labels, grids, brain) if with_label else None
    noted = (*case.warnings, *warnings, *(label.warnings if label else ()))
    return Scan(image, grid, grids[0], label, noted, _fingerprint(image[0]))


def _fingerprint(t1c: np.ndarray) -> str:
    """Recognises the same scan under another name, axis order or intensity scale. Runs and masks store it."""
    sample = t1c[::4, ::4, ::4]
    return hashlib.sha256(np.packbits(sample[1:] > sample[:-1]).tobytes()).hexdigest()[:16]


def _read_sequences(case: Case, files: dict[str, str]) -> tuple[dict[str, Foreground], list[Grid], list[str]]:
    read = lru_cache(maxsize=1)(read_image)  # a 4D file is read once
    foregrounds, grids, warnings = {}, [], []
    for name, (path, index) in zip(SEQUENCES, case.sources, strict=True):
        image = read(path)
        channels, expected = image.data.shape[3], 1 if index is None else len(SEQUENCES)
        if channels != expected:
            raise Refusal(
                f"{path} holds {channels} volume(s), not {expected}. "
                f"Give a folder with one file for each of {', '.join(SEQUENCES)}, or one 4D file with all four."
            )
        with about(files[name]):
            foregrounds[name] = find_foreground(Volume(image.data[..., index or 0], image.grid))
        grids.append(image.grid)
        warnings += [f"{path.name}: {warning}" for warning in image.warnings]
    return foregrounds, grids, list(dict.fromkeys(warnings))


def _working_grid(foregrounds: dict[str, Foreground], files: dict[str, str]) -> Grid:
    """Anchored on the T1c's brain, so that padding, cropping and axis order cannot move it."""
    anchor = foregrounds["T1c"].tissue.grid.canonical().at_one_mm()
    for name, foreground in foregrounds.items():
        if max(anchor.around(anchor, foreground.tissue.grid).shape) > 1.1 * MAX_BRAIN_MM:
            raise not_aligned(files["T1c"], files[name], "their brains are far apart")
    return anchor.around(*(foreground.tissue.grid for foreground in foregrounds.values()))


def _aligned_label(case: Case, labels: str | None, grids: list[Grid], brain: Volume) -> LabelMap:
    label = read_label_map(case, labels)
    with about(case.label):
        if not any(label.grid.nests_with(grid) for grid in grids):
            raise Refusal(
                f"it does not line up with the scans: it has {label.grid}, and the T1c {grids[0]}. "
                "Save it with the header of the scan that it was drawn on."
            )
        if label.tumour.data.size:
            check_label(label, brain.on(label.tumour.grid), np.count_nonzero(brain.data) * brain.grid.voxel_mm3)
    return label
