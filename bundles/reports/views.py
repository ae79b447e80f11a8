"""A case as it is shown: 8-bit volumes in radiological order, and the colours that go with them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bundles.core.grid import Volume, bounding_box
from bundles.core.labels import REGIONS
from bundles.core.sequences import SEQUENCES
from bundles.preparing.scan import Scan

OPACITY = 0.45
WINDOW_PERCENTILES = (0.1, 99.8)

PLANES = {"Axial": "RLAP", "Coronal": "RLSI", "Sagittal": "APSI"}
"""The plane across each axis of a view, with what lies at its left, right, top and bottom."""


@dataclass(frozen=True, eq=False)
class View:
    """Every volume is uint8, and its axes run from superior, from anterior and from the patient's right."""

    sequences: dict[str, np.ndarray]
    prediction: np.ndarray
    reference: np.ndarray | None
    maps: dict[str, np.ndarray]
    brain: np.ndarray | None = None  # where we stripped the skull

    @classmethod
    def of(cls, scan: Scan, prediction: Volume, reference: Volume | None, maps: Mapping[str, np.ndarray]) -> "View":
        grid = scan.surroundings.grid if scan.surroundings else scan.grid

        def shown(values: np.ndarray) -> np.ndarray:
            return _turned(Volume(values, scan.grid).on(grid))

        images = zip(SEQUENCES, scan.image, scan.brain, strict=True)
        sequences = {
            name: shown(_windowed(image, brain, brain)) for name, image, brain in images if name != scan.missing
        }
        if scan.surroundings:
            head, brain = scan.surroundings.data, scan.whole_brain.on(grid)
            sequences[next(iter(sequences))] = _turned(_windowed(np.nan_to_num(head), brain, np.isfinite(head)))
        return cls(
            sequences,
            _turned(prediction.on(grid)),
            _turned(reference.on(grid)) if reference else None,
            {name: shown(np.rint(values * 255).astype(np.uint8)) for name, values in maps.items()},
            shown(scan.whole_brain.data.astype(np.uint8)) if scan.surroundings else None,
        )

    @property
    def centre(self) -> list[int]:
        """The deepest point of the predicted core, else of the whole tumour or the reference, else the middle."""
        for tissues in (np.isin(self.prediction, REGIONS["TC"]), self.prediction, self.reference):
            if tissues is not None and tissues.any():
                box = bounding_box(tissues)
                depth = ndimage.distance_transform_edt(np.pad(tissues[box] > 0, 1))
                deepest = np.unravel_index(depth.argmax(), depth.shape)
                return [side.start + int(index) - 1 for side, index in zip(box, deepest, strict=True)]
        return [size // 2 for size in self.prediction.shape]


def _turned(ras: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(ras[::-1, ::-1, ::-1].T)


def _windowed(image: np.ndarray, brain: np.ndarray, kept: np.ndarray) -> np.ndarray:
    low, high = np.percentile(image[brain][::7], WINDOW_PERCENTILES)
    return (((image - low) * (255 / ((high - low) or 1))).clip(0, 255) * kept).astype(np.uint8)
