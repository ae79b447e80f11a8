"""A correction of the enhancing tumour's threshold for thick slices, in which networks draw its rim too broad."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

from monai.config import KeysCollection
from monai.transforms import MapTransform

from bundles.core.sequences import CONTRAST

THIN_MM, THICKEST_MM = 1.0, 6.0  # thicker slices have not been measured, and get no further correction


class CorrectThickSlicesd(MapTransform):
    """Lowers the enhancing tumour's (R, X, Y, Z) probabilities, so that a cut at 0.5 acts as a higher one would.

    What it takes from the enhancing tumour stays in the core.

    Args:
        et_logit_per_mm: how far the threshold's logit rises for each millimetre by which the T1c's slices exceed 1 mm.
            It belongs to a set of weights, and 0 turns the step off.
    """

    def __init__(self, keys: KeysCollection, et_logit_per_mm: float) -> None:
        super().__init__(keys)
        self.et_logit_per_mm = et_logit_per_mm

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        item, regions = dict(data), list(data["regions"])
        excess_mm = min(item["scan"].slice_mm.get(CONTRAST, THIN_MM), THICKEST_MM) - THIN_MM
        if "ET" not in regions or (shift := self.et_logit_per_mm * excess_mm) < 1e-3:
            return item
        for key in self.keys:
            item[key] = item[key].clone()
            enhancing = item[key].numpy()[regions.index("ET")]
            enhancing /= enhancing + (1 - enhancing) * math.exp(shift)
        return item
