"""Reads a case into one checked scan. It is registered and stripped only if the voxels show that it needs to be."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from bundles.core.appearance import Appearance
from bundles.core.errors import Refusal, about
from bundles.core.grid import Volume, affine_of
from bundles.core.notices import Kind, named_for
from bundles.core.sequences import CONTRAST, SEQUENCES, Missing
from bundles.finding.case import Case
from bundles.labels.regions import REGIONS, Regions
from bundles.preparing.checks import (
    check_one_brain,
    compare_placement,
    coverage_of_each,
    describe_slices,
    refuse_copies,
    shared_values,
)
from bundles.preparing.choosing import chosen_by_voxels
from bundles.preparing.classifier import classify
from bundles.preparing.contrasts import NO_AGENT, check_contrasts, check_small_brain, has_no_agent
from bundles.preparing.coverage import hole_warnings
from bundles.preparing.foreground import MAX_BRAIN_MM, Foreground, not_finite_in_brain
from bundles.preparing.glimpses import glimpse_of
from bundles.preparing.label_placement import placed_label
from bundles.preparing.preparation import Preparation, prepare
from bundles.preparing.raw_scan import RawScan, RawScans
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
    on_choice: Callable[[Case], None] = lambda case: None,
) -> Scan:
    """Reads, checks and prepares a case.

    Args:
        keep_in: a folder in which a registration and a brain mask are kept, so as to be made once.
        on_choice: is given the case once its series are settled, even if it is then refused.
    """
    with about(f"Case {case.id}"):
        _refuse_problem(case, allow_missing)
        raw_scans = RawScans(case)
        if case.series:
            on_choice(case := chosen_by_voxels(case, raw_scans))
            _refuse_problem(case, allow_missing)
        files = {name: f"{name} ({source})" for name, (source, _) in zip(case.sequences, case.sources, strict=True)}
        scans, warnings = _read_sequences(case, raw_scans, allow_missing)
        resolution = {name: scan.voxel_mm for name, scan in scans.items()}
        sources = {name: source for name, source in zip(case.sequences, case.sources, strict=True) if name in scans}
        with _showing(scans, {name: f"{name}: {source.name}" for name, (source, _) in sources.items()}):
            scan = _assemble(case, scans, files, keep_in)
            scan = replace(scan, sequences=case.wanted, resolution=resolution, sources=sources)
            del raw_scans, scans  # they are larger than the scan, and the checks take more
            looks = _appearances(scan)
            warnings += _checked(scan, looks, files, check_swaps)
        scan = replace(scan, warnings=(*case.warnings, *warnings, *scan.warnings), notes=(*case.notes, *scan.notes))
        scan = _with_blanks(scan, check_swaps and has_no_agent(looks), regions or REGIONS)
        if with_label:
            label = placed_label(case, labels, regions, scan, check_swaps)
            scan = replace(scan, label=label).warned(*label.warnings)
    return scan


@contextmanager
def _showing(scans: Mapping[str, RawScan], captions: Mapping[str, str]) -> Iterator[None]:
    """Adds a slice of each scan to any refusal raised inside. They are cut at once, so that the scans can be freed."""
    glimpses = {captions[name]: glimpse_of(raw.volume) for name, raw in scans.items()}
    del scans
    try:
        yield
    except Refusal as refusal:
        refusal.glimpses = glimpses
        raise


def _refuse_problem(case: Case, allow_missing: bool) -> None:
    if case.problem and not (allow_missing and case.missing):
        raise Refusal(case.problem)


def _appearances(scan: Scan) -> dict[str, Appearance]:
    channels = zip(scan.resolution, scan.image, scan.brain, strict=True)
    return {name: look for name, image, brain in channels if name in SEQUENCES and (look := classify(image, brain))}


def _checked(scan: Scan, looks: Mapping[str, Appearance], files: Mapping[str, str], check_swaps: bool) -> list[str]:
    """Refuses what is surely wrong, and returns what may be."""
    names = list(scan.resolution)
    refuse_copies(values := shared_values(names, scan.image, scan.brain), files)
    contrasts = check_contrasts(looks, files, check_swaps) if looks else check_small_brain(values, files, check_swaps)
    return [*coverage_of_each(names, scan.brain), *contrasts, *describe_slices(scan.slice_mm), *hole_warnings(scan)]


def _with_blanks(scan: Scan, without_t1c: bool, regions: Regions) -> Scan:
    """Gives each missing sequence an empty channel, and adds a warning that says what is lost.

    A T1c without agent counts as missing, as its ET would read as 0.
    """
    kept = [name for name in scan.resolution if not (without_t1c and name == CONTRAST)]
    if not kept:
        raise Refusal("its T1c shows no contrast agent, and it has no other sequence. Give the scan after the agent.")
    if not (missing := tuple(name for name in scan.sequences if name not in kept)):
        return scan
    source, target = ([name in kept for name in names] for names in (scan.resolution, scan.sequences))
    image, brain = (np.zeros((len(target), *part.shape[1:]), part.dtype) for part in (scan.image, scan.brain))
    image[target], brain[target] = scan.image[source], scan.brain[source]
    warnings = (describe_missing(missing, regions), *[NO_AGENT] * without_t1c, *scan.warnings)
    resolution = {name: scan.resolution[name] for name in kept}
    return replace(scan, image=image, brain=brain, missing=missing, resolution=resolution, warnings=warnings)


def describe_missing(missing: Missing, regions: Regions) -> str:
    *others, last = missing
    said = f"{', '.join(others)} and {last} are missing" if others else f"{last} is missing"
    if not (lost := [name for name in regions if name not in regions.assessable(missing)]):
        return Kind.MISSING_SEQUENCE.saying(said)
    names = regions.part_names
    merged = [
        f"{names[own]} is labelled {names[value]}" if value else f"{names[own]} is left out"
        for own, value in enumerate(regions.values_without(missing).tolist())
        if own != value
    ]
    return Kind.NOT_ASSESSABLE.saying(", and ".join([f"{said}, so {' and '.join(lost)} cannot be assessed", *merged]))


def _read_sequences(case: Case, raw_scans: RawScans, allow_missing: bool) -> tuple[dict[str, RawScan], list[str]]:
    """The sequences that are there, and the files' warnings."""
    scans, warnings = {}, []
    for name, (source, index) in zip(case.sequences, case.sources, strict=True):
        scan = raw_scans.of(source, index)
        if allow_missing and not scan.volume.data.any():  # archives often fill a gap with zeros
            continue
        scans[name] = scan
        warnings += [named_for(source.name, warning) for warning in scan.warnings]
    if not scans:
        raise Refusal("all its sequences hold only zeros. Export or convert them again.")
    return scans, list(dict.fromkeys(warnings))


def _assemble(case: Case, scans: Mapping[str, RawScan], files: Mapping[str, str], keep_in: str | Path | None) -> Scan:
    """Brings the scans onto one grid, as a channel each."""
    stripped, to_move = {}, list(scans)[1:]
    for name, raw in scans.items():
        with about(files[name]):
            if raw.foreground:
                stripped[name] = raw.foreground
    is_stripped = len(stripped) == len(scans)
    if is_stripped:
        scan, to_move = _as_they_lie({name: raw.volume for name, raw in scans.items()}, stripped, files)
        if scan:
            return scan
    scan = _as_prepared(scans, files, _kept(case, keep_in, lambda: prepare(scans, files, to_move)))
    if is_stripped:
        check_one_brain(list(scans), scan.image, scan.brain, files)
    return scan


def _as_they_lie(
    volumes: Mapping[str, Volume], foregrounds: Mapping[str, Foreground], files: Mapping[str, str]
) -> tuple[Scan | None, list[str]]:
    """The scan of stripped sequences that need no registration, or else the names of those to register."""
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
    out_of_line, offsets = compare_placement(list(foregrounds), image, brain)
    if out_of_line:
        return None, [*out_of_line, *offsets]
    placements = tuple((volume.grid, np.eye(4)) for volume in volumes.values())
    scan = Scan(image, brain, grid, volumes[first].grid, None, (), fingerprint, placements=placements)
    for name, offset in offsets.items():
        scan = _shifted(scan, list(foregrounds).index(name), name, -np.rint(offset))
    return scan, []


def _shifted(scan: Scan, index: int, name: str, voxels: np.ndarray) -> Scan:
    """Moves one sequence by whole voxels of the working grid, in place.

    It mends a small offset inside a brain mask that all sequences share, whose outline would hold a registration still.
    """
    matrix, whole = affine_of(np.eye(3), scan.grid.affine[:3, :3] @ voxels), scan.whole_brain.data
    for part in (scan.image, scan.brain):
        part[index] = Volume(part[index], scan.grid).moved(matrix).on(scan.grid) * whole
    placements = list(scan.placements)
    placements[index] = placements[index][0], matrix
    note = f"{name} was moved by {np.linalg.norm(voxels):.1f} mm, to where its edges agree"
    return replace(scan, placements=tuple(placements), notes=(*scan.notes, note), was_prepared=True)


def _as_prepared(scans: Mapping[str, RawScan], files: Mapping[str, str], preparation: Preparation) -> Scan:
    """Builds the scan of registered, stripped sequences.

    Each sequence is resampled once, from its own grid to the working grid.
    """
    anchor, mask, grid = next(iter(scans.values())), preparation.brain.data, preparation.brain.grid
    matrices = {name: preparation.matrices.get(name, np.eye(4)) for name in scans}
    image = np.empty((len(scans), *grid.shape), np.float32)
    for channel, (name, raw) in zip(image, scans.items(), strict=True):
        if raw.foreground:
            channel[:] = Foreground(raw.foreground.tissue.moved(matrices[name]), None).on(grid)
            continue
        channel[:] = raw.filled.moved(matrices[name]).on(grid, smooth=True, outside=np.nan)
        gaps = Volume(~np.isfinite(raw.volume.data), raw.volume.grid).moved(matrices[name])
        if gaps.data.any() and (count := np.count_nonzero(gaps.on(grid) & mask)):
            with about(files[name]):
                raise not_finite_in_brain(count)
    brain = np.isfinite(image) & mask
    np.copyto(image, 0, where=~brain)
    # Of the anchor as it came, since another machine's brain mask may differ by a voxel.
    fingerprint = _fingerprint(anchor.volume.on(anchor.volume.grid.canonical()))
    return Scan(
        *(image, brain, grid, anchor.volume.grid, None, tuple(preparation.warnings), fingerprint),
        notes=tuple(preparation.notes),
        placements=tuple((raw.volume.grid, matrices[name]) for name, raw in scans.items()),
        surroundings=None if anchor.foreground else _surroundings(anchor.filled, preparation.brain),
        was_prepared=True,
    )


def _kept(case: Case, folder: str | Path | None, make: Callable[[], Preparation]) -> Preparation:
    if folder is None:
        return make()
    if not (path := Path(folder, f"{case.scans_digest()}.prepared.npz")).is_file():
        make().save(path)
    return Preparation.load(path)


def _surroundings(anchor: Volume, brain: Volume) -> Volume:
    grid = brain.grid.padded(SHOWN_MARGIN_MM)
    near = ndimage.distance_transform_edt(~brain.on(grid)) <= SHOWN_MARGIN_MM
    return Volume(np.where(near, anchor.on(grid, smooth=True, outside=np.nan), np.float32(np.nan)), grid)


def _fingerprint(t1c: np.ndarray) -> str:
    """Recognises the same scan under another name, axis order or intensity scale. Runs and masks store it."""
    sample = t1c[::4, ::4, ::4]
    return hashlib.sha256(np.packbits(sample[1:] > sample[:-1]).tobytes()).hexdigest()[:16]
