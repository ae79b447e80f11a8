"""Intensity normalisation inside the brain."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform

from bundles.core.intensity import LIMITS, centre_and_spread
from bundles.transforms.placement import brain_of


class NormaliseBraind(MapTransform):
    """Scales each sequence by its own brain voxels, in place, and sets the rest to zero.

    MONAI's normaliser would take tissue of value zero for background.

    Args:
        method: "robust", "zscore" or "minmax". See `centre_and_spread`.
    """

    def __init__(self, keys: KeysCollection, method: str = "zscore", brain_key: str = "brain") -> None:
        super().__init__(keys)
        self.method, self.brain_key = method, brain_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        item = dict(data)
        for key in self.keys:
            item[key] = item[key].float()
            for channel, brain in zip(item[key].numpy(), brain_of(item, key, self.brain_key), strict=True):
                if brain.any():  # a missing sequence has none
                    centre, spread = centre_and_spread(channel[brain], self.method)
                    channel -= np.float32(centre)
                    channel /= np.float32(spread)
                    channel.clip(*LIMITS[self.method], out=channel)
                np.copyto(channel, 0, where=~brain)
        return item
