"""What the random steps have in common."""

from collections.abc import Hashable, Mapping
from typing import Any

from monai.config import KeysCollection
from monai.transforms import MapTransform, Randomizable
from torch import Tensor

Crop = dict[Any, Any]


class ByChance(Randomizable, MapTransform):
    """With chance `prob`, hands the tensors of its keys to `change`."""

    def __init__(self, keys: KeysCollection, prob: float) -> None:
        MapTransform.__init__(self, keys)
        self.prob = prob

    def __call__(self, data: Mapping[Hashable, Any]) -> Crop:
        crop = dict(data)
        if self.R.random() < self.prob:
            self.change(crop, *(crop[key] for key in self.keys))
        return crop

    def change(self, crop: Crop, *tensors: Tensor) -> None:
        raise NotImplementedError


def along(volume: Tensor, axis: int, matrix: Tensor) -> Tensor:
    """Multiplies one axis of (X, Y, Z) by a square matrix, which is the quickest way to blur on a CPU."""
    return (volume.movedim(axis, -1) @ matrix).movedim(-1, axis)
