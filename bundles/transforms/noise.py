"""The noise test of SwinBTS's table 7."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from monai.transforms import Transform

from bundles.transforms.intensity import CLIP_PERCENTILES


class AddBrainNoised(Transform):
    """Adds Gaussian noise inside the brain, before normalisation. A scan always gets the same draw.

    The paper gives sigma no unit. Ours is percent of each sequence's range in the brain, between CLIP_PERCENTILES.
    """

    def __init__(self, noise_sigma: float) -> None:
        self.noise_sigma = noise_sigma

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        if not self.noise_sigma:
            return dict(data)
        scan = data["scan"]
        random = np.random.default_rng(int(scan.fingerprint, 16))
        for channel in data["image"].numpy():
            if np.isnan(channel).all():  # a missing sequence
                continue
            low, high = np.nanpercentile(channel, CLIP_PERCENTILES)
            channel += random.standard_normal(channel.shape, np.float32) * (self.noise_sigma / 100 * (high - low))
        return {
            **data,
            "scan": replace(scan, warnings=(*scan.warnings, f"noise of sigma {self.noise_sigma:g} was added")),
        }
