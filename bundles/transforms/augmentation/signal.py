"""A scanner changes intensities before they are normalised, and so changes the normalisation too.

The cache holds normalised scans. So a crop is turned back into signal, changed, and normalised again by what the
change does to a survey of the whole brain.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform
from torch import Tensor

from bundles.core.intensity import LIMITS, centre_and_spread
from bundles.transforms.augmentation.chance import Crop

BELOW_DARKEST = 0.2  # how far no signal lies under the survey's darkest voxel, in standard deviations


@dataclass
class Survey:
    """A sample of the voxels of the whole brain that a crop was cut from."""

    values: np.ndarray  # (sequence, n)
    places: np.ndarray  # (3, n), from -1 to 1 across the brain
    crop_places: list[np.ndarray]  # for each axis, where the crop's voxels lie on that scale


class ToSignald(MapTransform):
    """Makes 0 no signal and 1 the brain's median, in the crop and in its survey."""

    def __call__(self, data: Mapping[Hashable, Any]) -> Crop:
        crop, survey, (key,) = dict(data), data["survey"], self.keys
        crop["normalised"] = survey.values, crop[key] * ~crop["brain"]
        black = survey.values.min(axis=1) - BELOW_DARKEST * survey.values.std(axis=1)
        unit = np.maximum(np.median(survey.values, axis=1) - black, 1e-6)
        survey.values = (survey.values - black[:, None]) / unit[:, None]
        crop[key].sub_(_by_sequence(black)).div_(_by_sequence(unit)).mul_(crop["brain"])
        return crop


class FromSignald(MapTransform):
    """Gives the changed brain the centre and spread that it had before ToSignald, as `method` measures them."""

    def __init__(self, keys: KeysCollection, method: str) -> None:
        super().__init__(keys)
        self.method = method

    def __call__(self, data: Mapping[Hashable, Any]) -> Crop:
        crop, (key,) = dict(data), self.keys
        values, background = crop.pop("normalised")
        (old_centre, old_spread), (centre, spread) = (
            np.transpose([centre_and_spread(row, self.method) for row in rows])
            for rows in (values, crop["survey"].values)
        )
        image = crop[key].sub_(_by_sequence(centre)).mul_(_by_sequence(old_spread / spread))
        image.add_(_by_sequence(old_centre))
        low, high = LIMITS[self.method]
        image.clamp_(min(low, values.min()), max(high, values.max()))  # the user's own steps may have gone beyond
        crop[key] = torch.where(crop["brain"], image, background)
        return crop


def _by_sequence(values: np.ndarray) -> Tensor:
    return torch.tensor(values, dtype=torch.float32).view(-1, 1, 1, 1)
