"""Intensity normalisation inside the brain."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform

CLIP_PERCENTILES = (0.5, 99.5)


class NormaliseBraind(MapTransform):
    """Scales each sequence by its own brain voxels, in place, and sets the NaN around them to zero.

    MONAI's normaliser would take tissue of value zero for background, and `Invertd` undoes it on predictions.

    Args:
        method: "zscore", or "minmax" to map two percentiles to 0 and 1 and clip the rest.
    """

    def __init__(self, keys: KeysCollection, method: str = "zscore") -> None:
        super().__init__(keys)
        self.method = method

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        for key in self.keys:
            for channel in data[key].numpy():
                self._normalise(channel)
        return dict(data)

    def _normalise(self, channel: np.ndarray) -> None:
        outside = np.isnan(channel)
        if outside.all():  # a missing sequence
            channel.fill(0)
            return
        brain = channel[~outside].astype(np.float64)
        if self.method == "zscore":
            centre, spread = brain.mean(), brain.std()
        else:
            centre, top = np.percentile(brain, CLIP_PERCENTILES)
            spread = top - centre or np.ptp(brain)
        channel -= np.float32(centre)
        channel /= np.float32(spread)
        if self.method == "minmax":
            channel.clip(0, 1, out=channel)
        np.copyto(channel, 0, where=outside)
