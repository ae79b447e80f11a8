"""Removal of small or unsure parts, each of which the lesion-wise scores count as a whole false lesion."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform

from bundles.core.grid import bounding_box
from bundles.core.lesions import components
from bundles.transforms.restoring import THRESHOLD

MINOR_SHARE = 0.1  # of a region's largest part
NOTABLE_MM3 = 500


class DropSpecksd(MapTransform):
    """Zeroes parts of each region in (R, X, Y, Z) probabilities at 1 mm, along with the regions inside them.

    The largest part of the whole tumour always stays, so that a small tumour is not reported as none.

    Args:
        min_part_ml: smaller parts go.
        min_part_probability: minor parts of a lower mean probability go.
    """

    def __init__(self, keys: KeysCollection, min_part_ml: float, min_part_probability: float) -> None:
        super().__init__(keys)
        self.min_part_ml, self.min_part_probability = min_part_ml, min_part_probability

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        item = dict(data)
        for key in self.keys:
            item[key] = item[key].clone()
            probabilities = item[key].numpy()
            likely = probabilities.max(axis=0) > THRESHOLD
            if likely.any() and (self.min_part_ml or self.min_part_probability):
                tumour = probabilities[:, *bounding_box(likely)]
                regions = item["regions"]
                for region in sorted(regions, key=lambda name: -len(regions[name])):
                    nest = [index for index, tissues in enumerate(regions.values()) if tissues <= regions[region]]
                    is_outermost = not any(regions[region] < tissues for tissues in regions.values())
                    if (removed := self._drop(tumour, nest, is_outermost and region != "cavity")) >= NOTABLE_MM3:
                        note = f"{removed / 1000:.1f} ml of {region}, in small or unsure parts, was left out"
                        item["scan"] = item["scan"].warned(note)
        return item

    def _drop(self, probabilities: np.ndarray, nest: list[int], keeps_largest: bool) -> int:
        """`nest` is a region and those inside it. Returns how many voxels went."""
        region = probabilities[nest].max(axis=0)
        box = bounding_box(region > THRESHOLD)
        probabilities, region = probabilities[:, *box], region[box]
        inside = region > THRESHOLD
        if not inside.any():
            return 0
        parts, _ = components(inside)
        sizes = np.bincount(parts[inside])[1:]
        means = np.bincount(parts[inside], region[inside])[1:] / sizes
        goes = (sizes < 1000 * self.min_part_ml) | (sizes < MINOR_SHARE * sizes.max()) & (
            means < self.min_part_probability
        )
        if keeps_largest:
            goes[sizes.argmax()] = False
        gone = np.append(False, goes)[parts]
        for index in nest:
            probabilities[index][gone] = 0
        return int(sizes[goes].sum())
