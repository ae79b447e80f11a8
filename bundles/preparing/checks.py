"""Checks that compare a case's sequences and label. docs/inputs.md says what each can and cannot see."""

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np

from bundles.core.errors import Refusal
from bundles.preparing.label_maps import LabelMap

MIN_CONTAINMENT = 0.96  # aligned cases reach 0.98, and a 5 mm shift gives about 0.94
MIN_COVERAGE = 0.9
SAME_CONTENT = 0.99999
PROBE_MM = 4
MAX_INFORMATION_GAIN = 1.1
MAX_LABEL_OUTSIDE = 0.01  # real cases reach 0.0023
MAX_LABEL_SHARE = 0.9
SAMPLED_VOXELS = 50_000
BINS = 32


def check_sequences(images: Mapping[str, np.ndarray], files: Mapping[str, str], check_swaps: bool) -> list[str]:
    """Refuses what is surely wrong and returns what may be. Images share a 1 mm grid, with NaN outside the brain."""
    masks = {name: np.isfinite(image) for name, image in images.items()}
    sizes = {name: int(np.count_nonzero(mask)) for name, mask in masks.items()}
    for first, second in combinations(masks, 2):
        containment = np.count_nonzero(masks[first] & masks[second]) / max(1, min(sizes[first], sizes[second]))
        if containment < MIN_CONTAINMENT:
            raise not_aligned(files[first], files[second], f"only {containment:.0%} of one brain lies in the other")
    warnings = [
        f"{name} covers only {size / max(sizes.values()):.0%} of the brain"
        for name, size in sizes.items()
        if size < MIN_COVERAGE * max(sizes.values())
    ]

    shared = np.flatnonzero(np.logical_and.reduce(list(masks.values())))
    sample = shared[:: max(1, shared.size // SAMPLED_VOXELS)]
    values = {name: image.ravel()[sample].astype(np.float64) for name, image in images.items()}
    correlation = {pair: np.corrcoef(values[pair[0]], values[pair[1]])[0, 1] for pair in combinations(values, 2)}
    for (first, second), likeness in correlation.items():
        if likeness > SAME_CONTENT:
            raise Refusal(f"{files[first]} and {files[second]} have the same content. Replace the copy.")
    if {"T1", "T2", "FLAIR"} <= images.keys() and correlation["T1", "FLAIR"] < correlation["T1", "T2"]:
        if check_swaps:
            raise Refusal(
                f"{files['T2']} and {files['FLAIR']} look swapped: T1 correlates {correlation['T1', 'T2']:.2f} with "
                f"the first and {correlation['T1', 'FLAIR']:.2f} with the second. "
                "Swap their names or, if you have looked and they are right, add --check_swaps false."
            )
        warnings.append("T2 and FLAIR may be swapped")
    if {"T1c", "T1"} <= images.keys() and _bright_tail(values["T1c"]) < _bright_tail(values["T1"]):
        warnings.append("T1 and T1c may be swapped")
    return [*warnings, *_misregistered(images, sample)]


def not_aligned(first: str, second: str, evidence: str) -> Refusal:
    return Refusal(f"{first} and {second} do not line up: {evidence}. Register the sequences, then skull-strip them.")


def check_label(label: LabelMap, brain_on_label: np.ndarray, brain_mm3: float) -> None:
    tumour = label.tumour.data > 0
    voxels = int(np.count_nonzero(tumour))
    if (outside := np.count_nonzero(tumour & ~brain_on_label) / max(1, voxels)) > MAX_LABEL_OUTSIDE:
        raise Refusal(f"{outside:.0%} of its tumour lies outside the brain. Check that it was drawn on these scans.")
    if voxels * label.grid.voxel_mm3 > MAX_LABEL_SHARE * brain_mm3:
        raise Refusal("it covers the whole brain, like a brain mask. Give the tumour's label map.")


def _bright_tail(values: np.ndarray) -> float:
    """Contrast makes vessels and tumour far brighter than the rest."""
    low, median, high, top = np.percentile(values, [25, 50, 75, 99.5])
    return float((top - median) / (high - low)) if high > low else 0.0


def _misregistered(images: Mapping[str, np.ndarray], sample: np.ndarray) -> Iterator[str]:
    """Names each sequence that matches the first better once it is moved."""
    first, *others = images
    shape = images[first].shape
    points = np.array(np.unravel_index(sample, shape))
    shifts = PROBE_MM * np.vstack([np.zeros((1, 3), int), np.eye(3, dtype=int), -np.eye(3, dtype=int)])
    probes = np.array([np.ravel_multi_index(tuple(points + shift[:, None]), shape, mode="clip") for shift in shifts])
    for name in others:
        moved = images[name].ravel()[probes]
        usable = np.isfinite(moved).all(axis=0)
        if usable.any():
            fixed = _binned(images[first].ravel()[sample[usable]])
            information = [_mutual_information(fixed, row) for row in _binned(moved[:, usable])]
            if max(information[1:]) > MAX_INFORMATION_GAIN * information[0]:
                yield f"{name} may be a few millimetres off the {first}"


def _binned(values: np.ndarray) -> np.ndarray:
    low, high = np.percentile(values, [0.5, 99.5])
    return np.clip((values - low) * (BINS / ((high - low) or 1)), 0, BINS - 1).astype(np.intp)


def _mutual_information(first: np.ndarray, second: np.ndarray) -> float:
    joint = np.bincount(first * BINS + second, minlength=BINS**2).reshape(BINS, BINS) / first.size
    independent, seen = np.outer(joint.sum(axis=1), joint.sum(axis=0)), joint > 0
    return float((joint[seen] * np.log(joint[seen] / independent[seen])).sum())
