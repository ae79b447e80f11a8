"""Reads a case into one checked scan on the working grid: near-RAS axes, 1 mm, cropped to the brain."""

import hashlib
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from bundles.core.errors import Refusal, about
from bundles.core.grid import Grid, Volume
from bundles.core.sequences import CONTRAST, SEQUENCES
from bundles.finding.case import Case
from bundles.formats.images import read_image
from bundles.preparing.checks import check_label, check_sequences, not_aligned
from bundles.preparing.foreground import MAX_BRAIN_MM, Foreground, find_foreground, not_finite_in_brain
from bundles.preparing.label_maps import LabelMap, read_label_map

NO_CONTRAST = f"{CONTRAST} is missing, so enhancing tumour is not assessable and the whole core is labelled necrosis"


@dataclass(frozen=True, eq=False)
class Scan:
    image: np.ndarray  # (4, X, Y, Z) float32 in the order of SEQUENCES, zero outside the brain
    brain: np.ndarray  # (4, X, Y, Z) bool: where each sequence shows brain. A missing one shows none
    grid: Grid
    input_grid: Grid  # the T1c's, or without one the T1's, which outputs return to
    label: LabelMap | None
    warnings: tuple[str, ...]
    fingerprint: str
    missing: str | None = None

    def warned(self, *warnings: str) -> "Scan":
        return replace(self, warnings=(*self.warnings, *warnings))


def read_scan(
    case: Case,
    *,
    with_label: bool = False,
    labels: str | None = None,
    check_swaps: bool = True,
    allow_missing: bool = False,
) -> Scan:
    with about(f"Case {case.id}"):
        if case.problem and not (allow_missing and case.missing):
            raise Refusal(case.problem)
        files = {name: f"{name} ({path})" for name, (path, _) in zip(case.sequences, case.sources, strict=True)}
        foregrounds, grids, warnings = _read_sequences(case, files, allow_missing)
        grid = _working_grid(foregrounds, files)
        image = np.stack([foreground.on(grid) for foreground in foregrounds.values()])
        warnings += check_sequences(dict(zip(foregrounds, image, strict=True)), files, check_swaps)

        brain = Volume(np.isfinite(image).any(axis=0), grid)
        for name, foreground in foregrounds.items():
            if foreground.not_finite and (count := np.count_nonzero(foreground.not_finite.on(grid) & brain.data)):
                with about(files[name]):
                    raise not_finite_in_brain(count)
        label = _aligned_label(case, labels, grids, brain) if with_label else None
    noted = (*case.warnings, *warnings, *(label.warnings if label else ()))
    fingerprint, missing = _fingerprint(image[0]), next((name for name in SEQUENCES if name not in foregrounds), None)
    if missing:
        image = np.insert(image, SEQUENCES.index(missing), np.nan, axis=0)
        noted = (NO_CONTRAST if missing == CONTRAST else f"{missing} is missing", *noted)
    shown = np.isfinite(image)
    np.copyto(image, 0, where=~shown)
    return Scan(image, shown, grid, grids[0], label, noted, fingerprint, missing)


def _fingerprint(t1c: np.ndarray) -> str:
    """Recognises the same scan under another name, axis order or intensity scale. Runs and masks store it."""
    sample = t1c[::4, ::4, ::4]
    return hashlib.sha256(np.packbits(sample[1:] > sample[:-1]).tobytes()).hexdigest()[:16]


def _read_sequences(
    case: Case, files: dict[str, str], allow_missing: bool
) -> tuple[dict[str, Foreground], list[Grid], list[str]]:
    read = lru_cache(maxsize=1)(read_image)  # a 4D file is read once
    foregrounds, grids, warnings = {}, [], []
    may_be_blank = allow_missing and not case.missing  # archives often fill a gap with zeros
    for name, (path, index) in zip(case.sequences, case.sources, strict=True):
        image = read(path)
        channels, expected = image.data.shape[3], 1 if index is None else len(SEQUENCES)
        if channels != expected:
            raise Refusal(
                f"{path} holds {channels} volume(s), not {expected}. "
                f"Give a folder with one file for each of {', '.join(SEQUENCES)}, or one 4D file with all four."
            )
        if may_be_blank and not image.data[..., index or 0].any():
            may_be_blank = False
            continue
        with about(files[name]):
            foregrounds[name] = find_foreground(Volume(image.data[..., index or 0], image.grid))
        grids.append(image.grid)
        warnings += [f"{path.name}: {warning}" for warning in image.warnings]
    return foregrounds, grids, list(dict.fromkeys(warnings))


def _working_grid(foregrounds: dict[str, Foreground], files: dict[str, str]) -> Grid:
    """Anchored on the first sequence's brain, so that padding, cropping and axis order cannot move it."""
    first = next(iter(foregrounds))
    anchor = foregrounds[first].tissue.grid.canonical().at_one_mm()
    for name, foreground in foregrounds.items():
        if max(anchor.around(anchor, foreground.tissue.grid).shape) > 1.1 * MAX_BRAIN_MM:
            raise not_aligned(files[first], files[name], "their brains are far apart")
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
