"""Fits a brain to the MNI template by an affine map, and checks the fit."""

from functools import cache

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from bundles.core.errors import Refusal
from bundles.core.grid import Grid, Volume, affine_of, bounding_box
from bundles.core.morphology import dilated
from bundles.core.sequences import PLAIN
from bundles.measuring.atlas.data import template
from bundles.preparing.registration import register_affine
from bundles.preparing.scan import Scan

STEP, MARGIN = 2, 4  # the masks' voxels in mm, and how many of them around the brain count, for its outline
PITCHES = (0, -35, 35)  # in degrees, tried in turn. A head in a scanner may nod far more than it tilts or turns
LEAST_OVERLAP = 0.88
SCALING = (0.8, 1.4)  # from the patient to the template, which is larger than most heads


def fit_to_mni(scan: Scan, tumour: Volume) -> np.ndarray:
    """The matrix from the patient's world space to MNI's. The tumour plays no part, and a doubtful fit is refused."""
    channel = scan.sequences.index(PLAIN) if scan.has(PLAIN) else int(scan.brain.any(axis=(1, 2, 3)).argmax())
    padded = scan.grid.padded(STEP * MARGIN)
    image = Volume(Volume(scan.image[channel], scan.grid).on(padded), padded)
    brain = _coarse(Volume(scan.whole_brain.on(padded), padded))
    counted = dilated(brain.data, MARGIN) & ~dilated(tumour.on(brain.grid) > 0, 1)
    t1, standard = _standard()
    refusals = []
    for degrees in PITCHES:
        start = _start(brain, standard, degrees)
        try:
            return _checked(register_affine(image, Volume(counted, brain.grid), t1, start), brain, standard)
        except Refusal as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _checked(matrix: np.ndarray | None, brain: Volume, standard: Volume) -> np.ndarray:
    """Refuses a fit after which the brains overlap too little, or which scales the brain implausibly."""
    if matrix is None:
        raise Refusal("the brain and the template drifted apart")
    moved = brain.moved(matrix)
    sizes = (np.count_nonzero(brain.data) * abs(np.linalg.det(matrix)), np.count_nonzero(standard.data))
    if (overlap := 2 * np.count_nonzero(moved.on(standard.grid) & standard.data) / sum(sizes)) < LEAST_OVERLAP:
        raise Refusal(f"the brain and the template overlap by only {overlap:.0%}")
    scales = np.linalg.svd(matrix[:3, :3], compute_uv=False)
    if not SCALING[0] <= scales.min() <= scales.max() <= SCALING[1]:
        raise Refusal(f"the brain had to be scaled by {scales.min():.2f} to {scales.max():.2f} to fit the template")
    return matrix


@cache
def _standard() -> tuple[Volume, Volume]:
    """The template's image, and its brain mask."""
    brain = _coarse(Volume(template().data > 0, template().grid))
    around = template()[bounding_box(template().data, margin=20)]
    return around, Volume(ndimage.binary_fill_holes(brain.data), brain.grid)


def _coarse(mask: Volume) -> Volume:
    data = mask.data[::STEP, ::STEP, ::STEP]
    return Volume(data, Grid(data.shape, mask.grid.affine @ affine_of(STEP * np.eye(3), 0)))


def _start(brain: Volume, standard: Volume, degrees: float) -> np.ndarray:
    """Puts the two brains' centres together, makes their volumes equal, and nods the head by `degrees`."""
    own, other = (each.grid.to_world(ndimage.center_of_mass(each.data)) for each in (brain, standard))
    scale = np.cbrt(np.count_nonzero(standard.data) / np.count_nonzero(brain.data))
    matrix = scale * Rotation.from_euler("x", degrees, degrees=True).as_matrix()
    return affine_of(matrix, other - matrix @ own)
