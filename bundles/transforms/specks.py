"""Removal of unsure parts, each of which the lesion-wise scores count as a whole false lesion."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform

from bundles.core.grid import bounding_box
from bundles.core.lesions import components
from bundles.core.notices import Kind
from bundles.transforms.restoring import THRESHOLD

NOTABLE_MM3 = 500


class DropSpecksd(MapTransform):
    """Zeroes the connected parts of each region in (R, X, Y, Z) probabilities at 1 mm that are too little sure.

    Each part is judged alone, so a small one stays beside a large one, and none may be left. Inside a tumour that
    stays, a core or an enhancement of notable size stays too, however faint.

    Args:
        min_part_ml: how much of a part must be sure.
        min_part_probability: from which probability a voxel is sure.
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
                shown = regions.assessable(item["scan"].missing) or regions  # nothing is said of the others
                for region in sorted(regions, key=lambda name: -len(regions[name])):
                    nest = [index for index, tissues in enumerate(regions.values()) if tissues <= regions[region]]
                    is_inner = any(regions[region] < tissues for tissues in regions.values())
                    removed = self._drop(tumour, nest, is_inner)
                    if removed >= NOTABLE_MM3 and any(regions[name] <= regions[region] for name in shown):
                        note = f"{removed / 1000:.1f} ml of {region}, in small or unsure parts, was left out"
                        item["scan"] = item["scan"].warned(Kind.SPECKS.saying(note))
        return item

    def _drop(self, probabilities: np.ndarray, nest: list[int], is_inner: bool) -> int:
        """Removes the specks of `nest`, a region and those inside it. Returns how many voxels went."""
        region = probabilities[nest].max(axis=0)
        box = bounding_box(region > THRESHOLD)
        probabilities, region = probabilities[:, *box], region[box]
        if not (inside := region > THRESHOLD).any():
            return 0
        parts, least = components(inside)[0], max(1, 1000 * self.min_part_ml)
        sizes = np.bincount(parts[inside])[1:]
        stays = np.bincount(parts[inside], region[inside] >= self.min_part_probability)[1:] >= least
        if is_inner:
            stays |= sizes >= max(least, NOTABLE_MM3)
        gone = np.append(False, ~stays)[parts]
        for index in nest:
            probabilities[index][gone] = 0
        return int(sizes[~stays].sum())
