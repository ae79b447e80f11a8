"""Whether a T1c really follows a contrast agent, and its T1 does not."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bundles.preparing.agreement import halved, interior

BACKGROUND_STEPS = 15  # the span of the local mean that brightness is measured against
LEAST_VOXELS = 300  # of the halved interior
# Of 54 real cases, all but one have over 0.3%. A T1 against a noisy copy of itself has under 0.04% in all but one.
LEAST_NEW_PERCENT = 0.15
CLEAR_RATIO = 3  # no real T1 has that much more than its T1c


@dataclass(frozen=True)
class Enhancement:
    """Percentages of the brain."""

    in_t1c: float  # bright in the T1c, and much less so in the T1
    in_t1: float  # the other way round
    new: float  # bright in the T1c, and nowhere near there in the T1

    @property
    def is_swapped(self) -> bool:
        return self.in_t1 > max(CLEAR_RATIO * self.in_t1c, LEAST_NEW_PERCENT)

    @property
    def is_absent(self) -> bool:
        return self.new < LEAST_NEW_PERCENT

    @property
    def is_clear(self) -> bool:
        return not self.is_absent and self.in_t1c > CLEAR_RATIO * self.in_t1


def enhancement(t1c: np.ndarray, t1: np.ndarray, brain: np.ndarray) -> Enhancement | None:
    """Vessels and the choroid plexus enhance, so even a healthy brain has some. None if the brain is too small."""
    inside, brain = interior(brain, 2), halved(brain) > 0.99
    if np.count_nonzero(inside) < LEAST_VOXELS:
        return None
    weight = ndimage.uniform_filter(brain.astype(np.float32), BACKGROUND_STEPS) + 1e-3
    first, second = (_against_surroundings(halved(image), brain, weight) for image in (t1c, t1))

    def percent(own: np.ndarray, other: np.ndarray, bright: float, brighter: float) -> float:
        return 100 * float(np.mean((own[inside] > bright) & (own[inside] - other[inside] > brighter)))

    new = percent(first, ndimage.maximum_filter(second, 3), 1.2, 0.15)
    return Enhancement(percent(first, second, 1.25, 0.3), percent(second, first, 1.25, 0.3), new)


def _against_surroundings(image: np.ndarray, brain: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Zero is no signal, whatever offset the file has: at most the darkest voxel, and two spreads under the median."""
    values = image[brain][::7]
    signal = (
        image - min(np.percentile(values, 0.05) - 0.5 * values.std(), np.median(values) - 2 * values.std())
    ) * brain
    return signal / (ndimage.uniform_filter(signal, BACKGROUND_STEPS) / weight + 1e-6)
