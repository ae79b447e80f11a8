"""A small copy of a visit's brain, kept so that a later visit can be registered to it without its files."""

import numpy as np

from bundles.core.grid import Grid, Volume, affine_of
from bundles.core.intensity import windowed
from bundles.formats import nifti
from bundles.preparing.agreement import halved
from bundles.preparing.scan import Scan


def encoded_anatomy(scan: Scan) -> bytes:
    """The first sequence at 2 mm and 8 bits. Only the background is 0."""
    image, brain = next((image, brain) for image, brain in zip(scan.image, scan.brain, strict=True) if brain.any())
    scaled = halved(windowed(image, brain, 254) * brain)
    stored = ((1 + scaled) * (halved(brain) > 0)).astype(np.uint8)
    return nifti.compressed(Volume(stored, Grid(stored.shape, scan.grid.affine @ affine_of(2 * np.eye(3), [0.5] * 3))))
