"""What the random steps have in common."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import torch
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


def as_float(mask: Tensor) -> Tensor:
    """A boolean mask as 0 and 1. PyTorch converts bytes several times quicker than booleans."""
    return mask.view(torch.uint8).float()


def channels_of(channels: Collection[str], *names: str) -> list[int]:
    """The index of each name among `channels`, or nothing unless all are there."""
    return [list(channels).index(name) for name in names] if set(names) <= set(channels) else []
