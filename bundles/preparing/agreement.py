"""Whether two sequences show the same anatomy in the same place, judged by the directions of their edges.

Intensities differ between sequences, and edges do not. The brain's outline is left out, as one mask may have cut both.
A blurred or noisy scan has few edges to agree, so where they show nothing, the correlation of fine detail is asked too.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bundles.core.morphology import eroded

STEP_MM = 2  # the scans are compared at this voxel size
AWAY_STEPS = 4
DETAIL_STEPS = 1.5  # the sigma of the blur that fine detail is the difference from
POINTS, LEAST_POINTS = 12_000, 300
NEIGHBOURS = np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)])


@dataclass(frozen=True)
class Agreement:
    offset_mm: np.ndarray  # where the second scan's anatomy lies, from the first's, along the grid's axes
    sharpness: float  # how much better it agrees there than 8 mm away. Two patients have next to none

    @property
    def shift_mm(self) -> float:
        return float(np.linalg.norm(self.offset_mm))


def halved(volume: np.ndarray) -> np.ndarray:
    """The mean of each 2³ voxels."""
    x, y, z = (size // 2 * 2 for size in volume.shape)
    total = np.add(volume[:x:2, :y, :z], volume[1:x:2, :y, :z], dtype=np.float32)
    total = total[:, ::2] + total[:, 1::2]
    return (total[:, :, ::2] + total[:, :, 1::2]) / 8


def interior(brain: np.ndarray, steps: int) -> np.ndarray:
    """Erodes a brain mask of the halved size. A small brain is eroded less, so that enough of it is left."""
    inside = eroded(halved(brain) > 0.99)
    for _ in range(steps - 1):
        if np.count_nonzero(deeper := eroded(inside)) < 2 * LEAST_POINTS:
            break
        inside = deeper
    return inside


def agreement(first: np.ndarray, second: np.ndarray, inside: np.ndarray) -> Agreement | None:
    """Measures how well two scans' edges agree, and at what shift.

    All three are halved, and `inside` is the interior of the brain that both show. None if that is too small.
    """
    points = np.flatnonzero(inside)
    if len(points) < LEAST_POINTS:
        return None
    points = points[:: max(1, len(points) // POINTS)]
    strides = np.array([inside.shape[1] * inside.shape[2], inside.shape[2], 1])
    own, scores = _edges(first, points, strides), {}

    def score(shift: np.ndarray) -> float:
        if (offset := int(shift @ strides)) not in scores:
            other = _edges(second, points + offset, strides)
            lengths = (own * own).sum(axis=0) @ (other * other).sum(axis=0)
            scores[offset] = float(((own * other).sum(axis=0) ** 2).sum() / max(lengths, 1e-9))
        return scores[offset]

    best = np.zeros(3, int)
    while score(step := max(best + NEIGHBOURS, key=score)) > score(best):
        best = step
    after, before = np.reshape([score(each) for each in best + NEIGHBOURS], (2, 3))
    between = (after - before) / np.maximum(2 * (2 * score(best) - after - before), 1e-9)  # the top of a parabola
    away = np.mean([score(each) for each in best + AWAY_STEPS * NEIGHBOURS])
    return Agreement(STEP_MM * (best + between), float(score(best) - away))


def detail_correlation(first: np.ndarray, second: np.ndarray, inside: np.ndarray) -> float:
    """How alike the fine detail of two halved scans is as they lie, from 0 to 1, whichever way their contrasts run."""
    if np.count_nonzero(inside) < LEAST_POINTS:
        return 0.0
    weight = ndimage.gaussian_filter(inside.astype(np.float32), DETAIL_STEPS)[inside]  # so the outline plays no part
    details = [
        each[inside] - ndimage.gaussian_filter(each * inside, DETAIL_STEPS)[inside] / weight for each in (first, second)
    ]
    # Squashed, so that a few vessels or a tumour's rim do not decide it.
    a, b = (np.tanh(detail / (2 * np.median(np.abs(detail)) + 1e-9)) for detail in details)
    a, b = a - a.mean(), b - b.mean()
    return float(abs(a @ b) / max(np.linalg.norm(a) * np.linalg.norm(b), 1e-9))


def _edges(image: np.ndarray, points: np.ndarray, strides: np.ndarray) -> np.ndarray:
    """(3, n) gradients. Strong ones have length 1, and those that are mostly noise less."""
    flat = image.ravel()
    ahead, behind = points + strides[:, None], points - strides[:, None]
    gradient = flat.take(ahead, mode="clip") - flat.take(behind, mode="clip")
    squared = (gradient * gradient).sum(axis=0)
    return gradient / np.sqrt(squared + np.median(squared[::8]) + 1e-12)
