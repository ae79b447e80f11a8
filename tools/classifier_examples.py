"""Training examples for the sequence classifier: real scans altered at random, and other contrasts made from them.

All volumes have 2 mm voxels, and are scaled so that the brain's median is 1.
"""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from bundles.core.appearance import OTHER
from bundles.core.morphology import dilated, eroded
from bundles.core.sequences import CONTRAST, PLAIN
from bundles.core.slices import thickened
from bundles.preparing.agreement import STEP_MM
from bundles.preparing.classifier import axial_slices

Scans = Mapping[str, np.ndarray]


def example(scans: Scans, brain: np.ndarray, kind: str, random: np.random.Generator) -> np.ndarray | None:
    """The classifier's input for one altered scan of this kind."""
    if kind == OTHER:
        image = other_contrast(scans, brain, random)
    elif kind in (CONTRAST, PLAIN):
        image = t1_weighted(scans, brain, kind == CONTRAST, random)
    else:
        image = scans[kind]
    image, brain = stripped_otherwise(image, brain, random)
    return axial_slices(*posed(scanned_otherwise(image, brain, random), brain, random))


def t1_weighted(scans: Scans, brain: np.ndarray, has_agent: bool, random: np.random.Generator) -> np.ndarray:
    """Moves the enhancement between the T1c and the T1, so that it tells them apart and their protocols do not."""
    after, before = scans[CONTRAST], scans[PLAIN]
    before = before * _blurred(after, brain, 8) / _blurred(before, brain, 8).clip(0.1)
    plain = np.minimum(after, _blurred(before, brain, 0.5) + random.uniform(0.03, 0.12))
    is_as_scanned = random.random() < 0.35
    image = (after if has_agent else before) if is_as_scanned else (before, plain)[random.integers(2)]
    if random.random() < 0.4:  # a spin echo hardly tells grey matter from white, and only fluid is dark
        knee = random.uniform(0.7, 0.85)
        tissue = image.clip(knee, 1.15) - knee
        image = image - random.uniform(0.2, 0.7) * tissue
    if has_agent and not is_as_scanned:
        image = image + random.uniform(0.7, 1.4) * (after - np.maximum(plain, 0.75)).clip(0, random.uniform(0.6, 2))
    if random.random() < 0.3:  # blood, which is bright before any agent
        image = (
            image
            + random.uniform(0.2, 0.9) * (_field(brain.shape, random.uniform(3, 7), random) - 2.3).clip(0, 0.4) / 0.4
        )
    return image


def other_contrast(scans: Scans, brain: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A scan that is none of the four."""
    t1c, t1, t2 = scans[CONTRAST], scans[PLAIN], scans["T2"]
    either = t1c if random.random() < 0.5 else t1
    match random.choice(["subtraction", "fat", "density", "ratio", "inversion"], p=[0.25, 0.35, 0.2, 0.1, 0.1]):
        case "subtraction":
            difference = t1c - random.uniform(0.85, 1.05) * t1
            return difference.clip(0) if random.random() < 0.6 else difference + 1
        case "fat":  # the brain holds none, and shows noise and a little of its water
            noise = ndimage.gaussian_filter(random.standard_normal(brain.shape, np.float32), random.uniform(0, 0.7))
            return np.abs(random.uniform(0, 6) * either + noise / noise.std())
        case "density":  # fluid is about as bright as tissue
            is_fluid = brain & (t2 > np.percentile(t2[brain], 90)) & (t1 < 0.85)
            dark, bright = (abs(float(np.median(each[is_fluid])) - 1) for each in (t1, t2))
            return t1 + random.uniform(0.8, 1.2) * dark / bright * t2
        case "ratio":
            above, below = ((t1c, t1), (t1, t1c))[random.integers(2)]
            return above / below.clip(0.1)
        case _:  # a short inversion time nulls one tissue, as in an MP2RAGE's first image
            return np.abs(either - random.uniform(0.7, 1.0))


def stripped_otherwise(
    image: np.ndarray, brain: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Tools cut closer or wider, and may leave bone, marrow or fat."""
    steps = int(random.choice([-3, -2, -1, 0, 0, 0, 1, 1, 2]))
    if steps <= 0:
        return image, eroded(brain, -steps) if steps else brain
    rim = random.uniform(0.1, 0.7) + random.uniform(0, 0.5) * _field(brain.shape, random.uniform(2, 8), random)
    return np.where(brain, image, rim.clip(0) * np.median(image[brain])), dilated(brain, steps)


def scanned_otherwise(image: np.ndarray, brain: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Gives a scan another gamma, bias field, slice thickness, sharpness and noise."""
    image = (image / (np.mean(image[brain]) or 1)).clip(0) ** np.float32(np.exp(random.normal(0, 0.25)))
    image = image * np.exp(random.uniform(0, 0.15) * _field(brain.shape, 25, random))
    image = image + np.float32(random.normal(0, 0.4)) * (image - _blurred(image, brain, 0.8))
    if random.random() < 0.3:  # older scans, and those that were interpolated twice
        image = _blurred(image, brain, random.uniform(0.4, 0.8))
    if random.random() < 0.6:
        axis = int(random.choice([0, 1, 2, 2, 2]))
        thickness, offset = random.uniform(3, 8) / STEP_MM, random.random()
        total, weight = (thickened(each, axis, thickness, offset) for each in (image * brain, brain))
        image = total / weight.clip(0.05)
    grain = random.exponential(0.015) * _field(brain.shape, random.uniform(0.8, 2), random)
    return image + grain + random.exponential(0.012) * random.standard_normal(brain.shape, np.float32)


def posed(image: np.ndarray, brain: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Tilts, turns, scales and perhaps mirrors a scan. Nearest neighbours keep thin vessels as sharp as they were."""
    from_posed = Rotation.from_rotvec(random.normal(0, [10, 4, 6]), degrees=True).as_matrix() * random.uniform(
        0.9, 1.15
    )
    from_posed[0] *= random.choice([-1, 1])
    centre = np.array(brain.shape) / 2
    moved = ndimage.affine_transform(
        np.where(brain, image, np.nan), from_posed, centre - from_posed @ centre, order=0, cval=np.nan
    )
    return np.nan_to_num(moved), np.isfinite(moved)


def _blurred(image: np.ndarray, brain: np.ndarray, sigma: float) -> np.ndarray:
    total, weight = (
        ndimage.gaussian_filter(np.float32(1) * each, sigma, truncate=2) for each in (image * brain, brain)
    )
    return total / weight.clip(1e-3)


def _field(shape: tuple[int, ...], voxels: float, random: np.random.Generator) -> np.ndarray:
    """Smooth noise of spread 1, which changes over so many voxels."""
    across = [
        np.exp(-(((np.arange(size)[:, None] - np.arange(0, size + voxels, voxels)) / voxels) ** 2)) for size in shape
    ]
    field = np.einsum("abc,xa,yb,zc->xyz", random.normal(size=[len(each.T) for each in across]), *across, optimize=True)
    return (field / field.std()).astype(np.float32)
