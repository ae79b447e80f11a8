"""Whether the scans end before the brain does."""

import numpy as np

from bundles.core.grid import Volume, bounding_box
from bundles.preparing.scan import Scan

CUT_SHARE = 0.3  # of the brain's largest section. At its natural ends it has under a tenth
LEAST_TOUCH_MM2 = 20


def cut_faces(brain: np.ndarray) -> list[tuple[int, int]]:
    """The (axis, index) of each last slice that is a cut through the brain."""
    faces = []
    for axis, side in enumerate(bounding_box(brain)):
        areas = np.count_nonzero(brain, axis=tuple(other for other in range(3) if other != axis))
        faces += [(axis, end) for end in (side.start, side.stop - 1) if areas[end] > CUT_SHARE * areas.max()]
    return faces


def coverage_warnings(scan: Scan, tissues: Volume) -> list[str]:
    """Of the sequence that the mask lies on, and then of the others where they end inside the tumour."""
    brains = [brain for brain in scan.brain if brain.any()]
    if not any(faces := [cut_faces(brain) for brain in brains]):
        return []
    tumour = tissues.on(scan.grid) > 0
    if any(np.count_nonzero(tumour.take(end, axis)) >= LEAST_TOUCH_MM2 for own in faces for axis, end in own):
        return ["a scan ends inside the tumour, so the volumes are too small or wrong there"]
    return ["the scans cover only part of the brain, so tumour elsewhere is missed"] * bool(faces[0])
