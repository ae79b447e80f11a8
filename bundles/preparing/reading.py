"""Reads a case into one checked scan. It is registered and stripped only if the voxels show that it needs to be."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from scipy import ndimage

from bundles.core.errors import Refusal, about
from bundles.core.grid import Grid, Volume
from bundles.core.regions import REGIONS, Regions
from bundles.core.sequences import Missing
from bundles.finding.case import Case
from bundles.formats.images import read_image
from bundles.formats.stamp import stamped_slice_mm
from bundles.preparing.checks import check_sequences, compare_placement, describe_slices
from bundles.preparing.coverage import hole_warnings
from bundles.preparing.foreground import MAX_BRAIN_MM, Foreground, find_foreground, not_finite_in_brain
from bundles.preparing.label_placement import placed_label
from bundles.preparing.preparation import Preparation, prepare
from bundles.preparing.scan import Scan

SHOWN_MARGIN_MM = 5  # around the brain in the report. It reaches the skull, and nothing of the face


def read_scan(
    case: Case,
    *,
    with_label: bool = False,
    labels: str | None = None,
    regions: Regions | None = None,
    check_swaps: bool = True,
    allow_missing: bool = False,
    keep_in: str | Path | None = None,
) -> Scan:
    """`keep_in` is a folder in which a registration and a brain mask are kept, so as to be made once."""
    with about(f"Case {case.id}"):
        if case.problem and not (allow_missing and case.missing):
            raise Refusal(case.problem)
        files = {name: f"{name} ({source})" for name, (source, _) in zip(case.sequences, case.sources, strict=True)}
        volumes, slice_mm, warnings = _read_sequences(case, allow_missing)
        foregrounds = {}
        for name, volume in volumes.items():
            with about(files[name]):
                foregrounds[name] = find_foreground(volume)
        scan = replace(_assemble(case, volumes, foregrounds, files, keep_in), sequences=case.wanted, slice_mm=slice_mm)
        del volumes, volume, foregrounds  # they are larger than the scan, and the checks take more
        shown = {name: np.where(scan.brain[n], scan.image[n], np.nan) for n, name in enumerate(slice_mm)}
        warnings += check_sequences(shown, files, check_swaps, case.contrast_in_doubt)
        warnings += describe_slices(slice_mm) + hole_warnings(scan)
        scan = replace(scan, warnings=(*case.warnings, *warnings, *scan.warnings), notes=(*case.notes, *scan.notes))
        if missing := tuple(name for name in case.wanted if name not in slice_mm):
            scan = _with_blanks(scan, missing, regions or REGIONS)
        if with_label:
            label = placed_label(case, labels, regions, scan, check_swaps)
            scan = replace(scan, label=label).warned(*label.warnings)
    return scan


def _with_blanks(scan: Scan, missing: Missing, regions: Regions) -> Scan:
    """Adds an empty channel for each missing sequence, and a warning that says what is lost."""
    present = [name not in missing for name in scan.sequences]
    image, brain = (np.zeros((len(present), *part.shape[1:]), part.dtype) for part in (scan.image, scan.brain))
    image[present], brain[present] = scan.image, scan.brain
    warnings = (describe_missing(missing, regions), *scan.warnings)
    return replace(scan, image=image, brain=brain, missing=missing, warnings=warnings)


def describe_missing(missing: Missing, regions: Regions) -> str:
    *others, last = missing
    said = f"{', '.join(others)} and {last} are missing" if others else f"{last} is missing"
    if not (lost := [name for name in regions if name not in regions.assessable(missing)]):
        return said
    names = regions.part_names
    merged = [
        f"{names[own]} is labelled {names[value]}" if value else f"{names[own]} is left out"
        for own, value in enumerate(regions.values_without(missing).tolist())
        if own != value
    ]
    return ", and ".join([f"{said}, so {' and '.join(lost)} cannot be assessed", *merged])


def _read_sequences(case: Case, allow_missing: bool) -> tuple[dict[str, Volume], dict[str, float], list[str]]:
    """The sequences that are there, how thick their slices were, and the files' warnings."""
    read = lru_cache(maxsize=1)(read_image)  # a 4D file is read once
    volumes, slice_mm, warnings = {}, {}, []
    for name, (source, index) in zip(case.sequences, case.sources, strict=True):
        image = read(source)
        channels, expected = image.data.shape[3], 1 if index is None else case.stack_size
        if channels != expected:
            raise Refusal(
                f"{source} holds {channels} volume(s), not {expected}. "
                f"Give a folder with one file for each of {', '.join(case.wanted)}, or one 4D file with all of them."
            )
        if allow_missing and not image.data[..., index or 0].any():  # archives often fill a gap with zeros
            continue
        slice_mm[name] = max(float(image.grid.spacing.max()), stamped_slice_mm(image.description, index or 0))
        volumes[name] = Volume(image.data[..., index or 0], image.grid)
        warnings += [f"{source.name}: {warning}" for warning in image.warnings]
    if not volumes:
        raise Refusal("all its sequences hold only zeros. Export or convert them again.")
    return volumes, slice_mm, list(dict.fromkeys(warnings))


def _assemble(
    case: Case,
    volumes: Mapping[str, Volume],
    foregrounds: Mapping[str, Foreground | None],
    files: Mapping[str, str],
    keep_in: str | Path | None,
) -> Scan:
    """A sequence with its skull has no foreground. The scan has a channel for each of `volumes`."""
    first, *to_move = volumes
    stripped = {name: foreground for name, foreground in foregrounds.items() if foreground}
    if is_stripped := len(stripped) == len(volumes):
        scan, to_move = _as_they_lie(volumes, stripped, files)
        if scan:
            return scan
    plain = {name: stripped[name].filled if name in stripped else _finite(volume) for name, volume in volumes.items()}
    brain = stripped[first].mask if first in stripped else None
    preparation = _kept(case, keep_in, lambda: prepare(plain, files, to_move, brain, case.brain_masks, is_stripped))
    return _as_prepared(volumes, stripped, files, preparation)


def _as_they_lie(
    volumes: Mapping[str, Volume], foregrounds: Mapping[str, Foreground], files: Mapping[str, str]
) -> tuple[Scan | None, list[str]]:
    """The scan if the stripped sequences are in line, and otherwise the names of those that are not."""
    first, *others = foregrounds
    # Anchored on the first sequence's brain, so that padding, cropping and axis order cannot move it.
    anchor = foregrounds[first].tissue.grid.canonical().at_one_mm()
    if any(max(anchor.around(anchor, each.tissue.grid).shape) > 1.1 * MAX_BRAIN_MM for each in foregrounds.values()):
        return None, others
    grid = anchor.around(*(foreground.tissue.grid for foreground in foregrounds.values()))
    image = np.stack([foreground.on(grid) for foreground in foregrounds.values()])
    brain = np.isfinite(image)
    for name, foreground in foregrounds.items():
        if foreground.not_finite and (count := np.count_nonzero(foreground.not_finite.on(grid) & brain.any(axis=0))):
            with about(files[name]):
                raise not_finite_in_brain(count)
    fingerprint = _fingerprint(image[0])
    np.copyto(image, 0, where=~brain)
    out_of_line, warnings = compare_placement(list(foregrounds), image, brain)
    placements = tuple((volume.grid, np.eye(4)) for volume in volumes.values())
    scan = Scan(image, brain, grid, volumes[first].grid, None, tuple(warnings), fingerprint, placements=placements)
    return (None if out_of_line else scan), out_of_line


def _as_prepared(
    volumes: Mapping[str, Volume],
    stripped: Mapping[str, Foreground],
    files: Mapping[str, str],
    preparation: Preparation,
) -> Scan:
    """Each sequence is resampled once, from its own grid to the working grid."""
    (first, anchor), mask, grid = next(iter(volumes.items())), preparation.brain.data, preparation.brain.grid
    matrices = {name: preparation.matrices.get(name, np.eye(4)) for name in volumes}
    image = np.empty((len(volumes), *grid.shape), np.float32)
    for channel, (name, volume) in zip(image, volumes.items(), strict=True):
        if name in stripped:
            channel[:] = Foreground(stripped[name].tissue.moved(matrices[name]), None).on(grid)
            continue
        channel[:] = _finite(volume).moved(matrices[name]).on(grid, smooth=True, outside=np.nan)
        gaps = Volume(~np.isfinite(volume.data), volume.grid).moved(matrices[name])
        if gaps.data.any() and (count := np.count_nonzero(gaps.on(grid) & mask)):
            with about(files[name]):
                raise not_finite_in_brain(count)
    brain = np.isfinite(image) & mask
    np.copyto(image, 0, where=~brain)
    # Of the anchor as it came, since another machine's brain mask may differ by a voxel.
    fingerprint = _fingerprint(anchor.on(anchor.grid.canonical()))
    return Scan(
        *(image, brain, grid, anchor.grid, None, tuple(preparation.warnings), fingerprint),
        notes=tuple(preparation.notes),
        placements=tuple((volume.grid, matrices[name]) for name, volume in volumes.items()),
        surroundings=None if first in stripped else _surroundings(_finite(anchor), preparation.brain),
        was_prepared=True,
    )


def _kept(case: Case, folder: str | Path | None, make: Callable[[], Preparation]) -> Preparation:
    if folder is None:
        return make()
    if not (path := Path(folder, f"{case.scans_digest()}.prepared.npz")).is_file():
        make().save(path)
    return Preparation.load(path)


def _finite(volume: Volume) -> Volume:
    return Volume(np.nan_to_num(volume.data.astype(np.float32), posinf=0, neginf=0), volume.grid)


def _surroundings(anchor: Volume, brain: Volume) -> Volume:
    grid: Grid = brain.grid[tuple(slice(-SHOWN_MARGIN_MM, size + SHOWN_MARGIN_MM) for size in brain.grid.shape)]
    near = ndimage.distance_transform_edt(~brain.on(grid)) <= SHOWN_MARGIN_MM
    return Volume(np.where(near, anchor.on(grid, smooth=True, outside=np.nan), np.float32(np.nan)), grid)


def _fingerprint(t1c: np.ndarray) -> str:
    """Recognises the same scan under another name, axis order or intensity scale. Runs and masks store it."""
    sample = t1c[::4, ::4, ::4]
    return hashlib.sha256(np.packbits(sample[1:] > sample[:-1]).tobytes()).hexdigest()[:16]
