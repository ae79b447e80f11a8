"""The hard validation set: what other hospitals' scans do to a model, made from any labelled scan."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import ndimage

from bundles.core.errors import Refusal
from bundles.core.grid import Volume, bounding_box
from bundles.core.sequences import CONTRAST, PLAIN, SEQUENCES
from bundles.core.slices import thickened
from bundles.experiments.resections import cavity_for, remnant_of, with_cavity
from bundles.labels.regions import REGIONS
from bundles.labels.schemes import scheme_for
from bundles.labels.tissues import ENHANCING
from bundles.preparing.scan import Scan

WITH_AGENT, WITHOUT_AGENT = SEQUENCES.index(CONTRAST), SEQUENCES.index(PLAIN)
FIELD_CURVATURE, EDGE_MM = -0.8, 3
SHIFTS_MM = ((0, 0, 0), (2, 0, 1), (0, -2, 1), (-1, 2, -2))
DURA, BONE = (1.6, 0.6, 1.5, 0.5), 0.3  # of each sequence's median. In T2 it is the fluid that is bright
NODULES, NODULE_RADIUS_MM, NODULE_CLEARANCE_MM = 3, 5, 15


def strong_field(scan: Scan) -> Scan:
    x, y, z = (np.exp(FIELD_CURVATURE * np.linspace(-1, 1, size, dtype=np.float32) ** 2) for size in scan.grid.shape)
    return replace(scan, image=scan.image * (x[:, None, None] * y[:, None] * z))


def thick(millimetres: float, axes: Sequence[int], scan: Scan) -> Scan:
    """Averages each sequence into slices across its axis. The brain's edge darkens, and its mask grows a little."""

    def sliced(channels: np.ndarray) -> np.ndarray:
        parts = zip(channels.astype(np.float32), axes, strict=True)
        return np.stack([thickened(part, axis, millimetres) for part, axis in parts])

    brain = sliced(scan.brain) > 0.3
    axis_of = dict(zip(scan.sequences, axes, strict=True))
    resolution = {
        name: [max(size, millimetres * (axis == axis_of[name])) for axis, size in enumerate(sizes)]
        for name, sizes in scan.resolution.items()
    }
    return replace(scan, image=sliced(scan.image) * brain, brain=brain, resolution=resolution)


def weak_enhancement(scan: Scan) -> Scan:
    image, medians = scan.image.copy(), _medians(scan)
    plain = image[WITHOUT_AGENT] * (medians[WITH_AGENT] / medians[WITHOUT_AGENT])
    image[WITH_AGENT] = (image[WITH_AGENT] + plain) / 2 * scan.brain[WITH_AGENT]
    return replace(scan, image=image)


def misregistered(scan: Scan) -> Scan:
    moved = [ndimage.shift(channel, shift, order=0) for channel, shift in zip(scan.image, SHIFTS_MM, strict=True)]
    return replace(scan, image=np.stack(moved) * scan.brain)


def loose_mask(scan: Scan) -> Scan:
    margins = [(0, 0)] + [(EDGE_MM, EDGE_MM)] * 3
    image, outside = (
        np.pad(scan.image, margins),
        ndimage.distance_transform_edt(~np.pad(scan.brain, margins).any(axis=0)),
    )
    for channel, median, dura in zip(image, _medians(scan), DURA, strict=True):
        channel[(outside > 0) & (outside <= EDGE_MM)] = BONE * median
        channel[(outside > 0) & (outside <= EDGE_MM / 2)] = dura * median
    grid = scan.grid.padded(EDGE_MM)
    return replace(scan, image=image, brain=np.stack([outside <= EDGE_MM] * len(image)), grid=grid)


def tight_mask(scan: Scan) -> Scan:
    brain = scan.brain & ndimage.binary_erosion(scan.brain.any(axis=0), iterations=EDGE_MM)
    return replace(scan, image=scan.image * brain, brain=brain)


def mirrored(scan: Scan) -> Scan:
    """The half with less tumour, and its mirror image. Mostly that is a brain with no tumour."""
    tissues, size = _tissues(scan), scan.grid.shape[0]
    middle = round(float(np.nonzero(scan.brain.any(axis=0))[0].mean()))
    reflected = 2 * middle - 1 - np.arange(size)
    keeps_left = np.count_nonzero(tissues[:middle]) <= np.count_nonzero(tissues[middle:])
    source = (np.minimum if keeps_left else np.maximum)(np.arange(size), reflected)
    inside = ((source >= 0) & (source < size))[:, None, None]
    image, brain, tissues = (part.take(source, -3, mode="clip") * inside for part in (scan.image, scan.brain, tissues))
    return _relabelled(replace(scan, image=image, brain=brain), tissues)


def nodules(scan: Scan) -> Scan:
    """Balls with the intensities of the scan's own enhancing tumour, in white matter away from it."""
    image, tissues = scan.image.copy(), _tissues(scan)
    enhancing = REGIONS.value_of(ENHANCING)
    if not (tissues == enhancing).any():
        return scan
    intensities = np.median(image[:, tissues == enhancing], axis=1)[:, None, None, None]
    free = ndimage.distance_transform_edt(np.pad(scan.brain.all(axis=0) & (tissues == 0), 1))[1:-1, 1:-1, 1:-1]
    white = ndimage.uniform_filter(image[WITHOUT_AGENT], 7) > _medians(scan)[WITHOUT_AGENT]
    places, random = np.argwhere((free > NODULE_CLEARANCE_MM) & white), np.random.default_rng(int(scan.fingerprint, 16))
    reach = NODULE_RADIUS_MM + 1
    distance = np.linalg.norm(np.indices([2 * reach + 1] * 3) - reach, axis=0)
    for _ in range(NODULES):
        if len(places):
            centre = random.choice(places)
            box = tuple(slice(index - reach, index + reach + 1) for index in centre)
            image[:, *box] += (NODULE_RADIUS_MM + 0.5 - distance).clip(0, 1) * (intensities - image[:, *box])
            tissues[box][distance <= NODULE_RADIUS_MM] = enhancing
            places = places[np.linalg.norm(places - centre, axis=1) > NODULE_CLEARANCE_MM + 2 * NODULE_RADIUS_MM]
    return _relabelled(replace(scan, image=image), tissues)


def resected(scan: Scan, is_fresh: bool = False, leaves_remnant: bool = False) -> Scan:
    """Turns the core into a cavity, which is no tumour."""
    _medians(scan)  # which refuses a scan that lacks a sequence
    tissues = _tissues(scan)
    if not (cavity := cavity_for(tissues) & ~(remnant_of(tissues) & leaves_remnant)).any():
        return scan
    healthy = scan.brain.all(axis=0) & (tissues == 0)
    image = with_cavity(scan.image, scan.brain, healthy, cavity, is_fresh, int(scan.fingerprint, 16))
    return _relabelled(replace(scan, image=image), tissues * ~cavity)


def _medians(scan: Scan) -> list[float]:
    if scan.missing:
        raise Refusal(f"this hardship needs all four sequences, and the scan has no {' or '.join(scan.missing)}.")
    return [float(np.median(channel[brain])) for channel, brain in zip(scan.image, scan.brain, strict=True)]


def _tissues(scan: Scan) -> np.ndarray:
    assert scan.label, "a hardship is for scoring"
    return scan.label.tumour.on(scan.grid)


def _relabelled(scan: Scan, tissues: np.ndarray) -> Scan:
    assert scan.label
    label, tumour = scan.label, Volume(tissues, scan.grid)[bounding_box(tissues)]
    return replace(scan, label=replace(label, tumour=tumour, stored=tumour, scheme=scheme_for(REGIONS)))


CORRUPTIONS: dict[str, tuple[str, Callable[[Scan], Scan]]] = {
    "field": ("A strong bias field", strong_field),
    "axial_3mm": ("3 mm axial slices", partial(thick, 3, (2, 2, 2, 2))),
    "axial_5mm": ("5 mm axial slices", partial(thick, 5, (2, 2, 2, 2))),
    "mixed_5mm": ("5 mm slices in three planes", partial(thick, 5, (2, 0, 2, 1))),
    "weak_enhancement": ("Half the enhancement", weak_enhancement),
    "misregistered": ("2 to 3 mm out of line", misregistered),
    "loose_mask": ("Brain mask 3 mm looser", loose_mask),
    "tight_mask": ("Brain mask 3 mm tighter", tight_mask),
    "mirrored": ("The healthier half mirrored", mirrored),
    "nodules": ("Nodules of 10 mm added", nodules),
    "cavity": ("The core replaced by fluid", resected),
    "fresh_cavity": ("A cavity with blood, air and a lining", partial(resected, is_fresh=True)),
    "remnant": ("A cavity with 1 ml of the core left", partial(resected, leaves_remnant=True)),
}
"""By name: a title, and the change."""
