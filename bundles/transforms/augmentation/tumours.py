"""Kinds of tumour that a small dataset has too few of. A step does nothing without the channels it needs."""

import math
from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from bundles.core.regions import NAMED
from bundles.core.sequences import CONTRAST, PLAIN
from bundles.transforms.augmentation.chance import ByChance, Crop

LEAST_ENHANCEMENT = 0.35
LESION_MM, NODULE_MM = (6, 45), (6, 20)  # diameters
PLACES_TRIED = 10


class RandPasteTumourd(ByChance):
    """Adds one or two small lesions: another patient's tumour, or its core alone, shrunk and set into healthy brain."""

    def change(self, crop: Crop, *tensors: Tensor) -> None:
        image, label = tensors
        for _ in range(self.R.randint(1, 3)):
            if donor := crop["donor"](self.R):
                self._paste(image, label, crop["brain"][0], *self._shrunk(crop, *donor))

    def _shrunk(self, crop: Crop, image: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        """The intensities, and how much of each voxel lies in each region."""
        room, inner = crop["brain"].shape[1:], _places(crop["regions"], "TC", "ET")
        if is_nodule := self.R.random() < 0.4 and bool(inner and label[inner[1]].any()):
            label &= label[inner[0]].clone()
        diameter = math.exp(self.R.uniform(*np.log(NODULE_MM if is_nodule else LESION_MM)))
        zoom = min(1, diameter / (6 * int(label.any(dim=0).count_nonzero()) / math.pi) ** (1 / 3))
        size = [min(max(4, round(side * zoom)), limit) for side, limit in zip(label.shape[1:], room, strict=True)]
        small = F.interpolate(torch.cat([image, label.float()])[None], size, mode="trilinear")[0]
        return small[: len(image)], small[len(image) :]

    def _paste(self, image: Tensor, label: Tensor, brain: Tensor, tumour: Tensor, shares: Tensor) -> None:
        weight = torch.maximum(whole := shares.amax(dim=0), _smoothed(whole))
        for _ in range(PLACES_TRIED):
            starts = (self.R.randint(room - side + 1) for room, side in zip(brain.shape, weight.shape, strict=True))
            box = tuple(slice(start, start + side) for start, side in zip(starts, weight.shape, strict=True))
            if (brain[box] & ~label[:, *box].any(dim=0))[weight > 0].all():
                image[:, *box].lerp_(tumour, weight)
                label[:, *box] |= shares > 0.5
                return


class RandFadeEnhancementd(ByChance):
    """Keeps only part of the T1c's difference from the T1, as a lower dose does. It lies after ToSignald."""

    def change(self, crop: Crop, *tensors: Tensor) -> None:
        if pair := _places(crop["sequences"], CONTRAST, PLAIN):
            (after, before), kept = pair, self.R.uniform(LEAST_ENHANCEMENT, 1)
            for values in (tensors[0], crop["survey"].values):
                values[after] = kept * values[after] + (1 - kept) * values[before]


class RandNonEnhancingd(ByChance):
    """Takes all enhancement out of the core, and labels it so. It lies after ToSignald."""

    def change(self, crop: Crop, *tensors: Tensor) -> None:
        image, label = tensors
        pair, inner = _places(crop["sequences"], CONTRAST, PLAIN), _places(crop["regions"], "TC", "ET")
        if pair and inner and crop["regions"].items() <= NAMED.items():
            (after, before), (core, enhancing) = pair, inner
            around_core = (_smoothed(label[core].float()) > 0).float()
            image[after].lerp_(image[before], _smoothed(around_core))
            label[enhancing] = False


def _places(channels: Collection[str], *names: str) -> list[int]:
    """Empty unless all are there."""
    return [list(channels).index(name) for name in names] if set(names) <= set(channels) else []


def _smoothed(volume: Tensor) -> Tensor:
    """The mean of each voxel's 3³ neighbourhood."""
    return F.avg_pool3d(F.pad(volume, [1] * 6)[None], 3, 1)[0]
