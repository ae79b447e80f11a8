"""Checks that compare a case's sequences. docs/reference/inputs.md says what each can and cannot see."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from bundles.core.errors import Refusal
from bundles.core.notices import Kind
from bundles.core.sequences import SEQUENCES
from bundles.preparing.agreement import agreement, detail_correlation, halved, interior

MIN_CONTAINMENT = 0.96  # aligned cases reach 0.98, and a 5 mm shift gives about 0.94
SLIGHT_SHIFT_MM, FAR_SHIFT_MM = 3.5, 6.0  # published BraTS cases reach 5.6
# Two patients' sequences reach a sharpness of 0.06. One's own has 0.069 with the T1c, and 0.096 with its best partner.
LEAST_SHARPNESS, LEAST_AMONG_SEVERAL, LEAST_CORRELATION = 0.055, 0.08, 0.1
MIN_COVERAGE = 0.9
SAME_CONTENT = 0.99999
THICK_SLICE_MM = 3.5
SAMPLED_VOXELS = 50_000

Offsets = dict[str, np.ndarray]
"""By sequence: where its anatomy lies from the first's, in millimetres along the working grid's axes."""


def compare_placement(names: Sequence[str], images: np.ndarray, brains: np.ndarray) -> tuple[list[str], Offsets]:
    """Finds the stripped sequences that are not shown to lie in line with the first, and those that are a little off.

    Where a sequence's edges say nothing against the first's, any sequence that is known to be in line may vouch for it.
    """
    halves, out_of_line, unproved, offsets = list(map(halved, images)), [], [], {}
    least = LEAST_AMONG_SEVERAL if len(names) > 2 else LEAST_SHARPNESS
    for index, name in enumerate(names[1:], start=1):
        shared, smaller = brains[0] & brains[index], min(int(np.count_nonzero(brains[each])) for each in (0, index))
        found = agreement(halves[0], halves[index], interior(shared, 4))
        if np.count_nonzero(shared) < MIN_CONTAINMENT * max(1, smaller):
            out_of_line.append(name)
        elif found and found.sharpness < least:
            unproved += [index] * (name in SEQUENCES)  # a map of the user's own may show too little anatomy to tell
        elif found and found.shift_mm >= FAR_SHIFT_MM and name in SEQUENCES:
            out_of_line.append(name)
        elif found and found.shift_mm >= SLIGHT_SHIFT_MM:
            offsets[name] = found.offset_mm
    witnesses = [index for index, name in enumerate(names) if name not in out_of_line and index not in unproved]
    for witness in witnesses:  # which grows with each that is vouched for
        for index in list(unproved):
            if _lie_in_line(halves[witness], halves[index], interior(brains[witness] & brains[index], 4), least):
                unproved.remove(index)
                witnesses.append(index)
    return [name for index, name in enumerate(names) if name in out_of_line or index in unproved], offsets


def check_one_brain(names: Sequence[str], images: np.ndarray, brains: np.ndarray, files: Mapping[str, str]) -> None:
    """Refuses a registered sequence that still agrees with no other. Stripped brains of two patients register well."""
    shared = np.broadcast_to(np.logical_and.reduce(brains), brains.shape)
    if len(names) > 2 and (strangers := compare_placement(names, images, shared)[0]):
        odd = names[0] if len(strangers) == len(names) - 1 else strangers[0]
        raise Refusal(
            f"{files[odd]} does not agree with the other sequences, even after registration. "
            "Check that all show the same patient's brain."
        )


def _lie_in_line(first: np.ndarray, second: np.ndarray, inside: np.ndarray, least: float) -> bool:
    if (found := agreement(first, second, inside)) and found.sharpness >= least:
        return found.shift_mm < SLIGHT_SHIFT_MM
    return detail_correlation(first, second, inside) >= LEAST_CORRELATION


def describe_slices(slice_mm: Mapping[str, float]) -> list[str]:
    thick = [f"{name} {mm:.2g} mm" for name, mm in slice_mm.items() if mm >= THICK_SLICE_MM]
    effect = "volumes may be off by a third, and small lesions missed"
    return [Kind.THICK_SLICES.saying(f"slices are thick ({', '.join(thick)}): {effect}")] if thick else []


def coverage_of_each(names: Sequence[str], brains: np.ndarray) -> list[str]:
    """Warns of sequences that show much less of the brain than the largest."""
    sizes = [int(np.count_nonzero(brain)) for brain in brains]
    return [
        Kind.PARTIAL_SCAN.saying(f"{name} covers only {size / max(sizes):.0%} of the brain")
        for name, size in zip(names, sizes, strict=True)
        if size < MIN_COVERAGE * max(sizes)
    ]


def shared_values(names: Sequence[str], images: np.ndarray, brains: np.ndarray) -> dict[str, np.ndarray]:
    """Each sequence's intensities at a sample of the voxels that all show."""
    shared = np.flatnonzero(np.logical_and.reduce(brains))
    if len(shared) < 2:
        raise Refusal("no part of the brain is in all of its sequences. Give scans of the whole brain.")
    sample = shared[:: max(1, shared.size // SAMPLED_VOXELS)]
    return {name: image.ravel()[sample].astype(np.float64) for name, image in zip(names, images, strict=True)}


def refuse_copies(values: Mapping[str, np.ndarray], files: Mapping[str, str]) -> None:
    for first, second in combinations(values, 2):
        if np.corrcoef(values[first], values[second])[0, 1] > SAME_CONTENT:
            raise Refusal(f"{files[first]} and {files[second]} have the same content. Replace the copy.")
