"""Kinds of tumour that a small dataset has too few of. Each takes the keys image and label."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from bundles.core.labels import REGIONS
from bundles.core.sequences import CONTRAST, PLAIN, SEQUENCES
from bundles.transforms.augmentation.chance import ByChance, Crop

CORE, WHOLE, ENHANCING = (list(REGIONS).index(name) for name in ("TC", "WT", "ET"))
WITH_AGENT, WITHOUT_AGENT = SEQUENCES.index(CONTRAST), SEQUENCES.index(PLAIN)
LEAST_ENHANCEMENT = 0.35
LESION_MM, NODULE_MM = (6, 45), (6, 20)  # diameters
PLACES_TRIED = 10


class RandPasteTumourd(ByChance):
    """Adds one or two small lesions: another patient's tumour, or its core alone, shrunk and set into healthy brain."""

    def change(self, crop: Crop, *tensors: Tensor) -> None:
        image, label = tensors
        for _ in range(self.R.randint(1, 3)):
            if donor := crop["donor"](self.R):
                self._paste(image, label, crop["brain"][0], *self._shrunk(image.shape[1:], *donor))

    def _shrunk(self, room: torch.Size, image: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        """The intensities, and how much of each voxel lies in each region."""
        is_nodule = self.R.random() < 0.4 and bool(label[ENHANCING].any())
        if is_nodule:
            label[WHOLE] = label[CORE]
        diameter = math.exp(self.R.uniform(*np.log(NODULE_MM if is_nodule else LESION_MM)))
        zoom = min(1, diameter / (6 * int(label[WHOLE].count_nonzero()) / math.pi) ** (1 / 3))
        size = [min(max(4, round(side * zoom)), limit) for side, limit in zip(label.shape[1:], room, strict=True)]
        small = F.interpolate(torch.cat([image, label.float()])[None], size, mode="trilinear")[0]
        return small[: len(image)], small[len(image) :]

    def _paste(self, image: Tensor, label: Tensor, brain: Tensor, tumour: Tensor, shares: Tensor) -> None:
        weight = torch.maximum(shares[WHOLE], _smoothed(shares[WHOLE]))
        for _ in range(PLACES_TRIED):
            starts = (self.R.randint(room - side + 1) for room, side in zip(brain.shape, weight.shape, strict=True))
            box = tuple(slice(start, start + side) for start, side in zip(starts, weight.shape, strict=True))
            if (brain[box] & ~label[WHOLE][box])[weight > 0].all():
                image[:, *box].lerp_(tumour, weight)
                label[:, *box] |= shares > 0.5
                return


class RandFadeEnhancementd(ByChance):
    """Keeps only part of the T1c's difference from the T1, as a lower dose does. It lies after ToSignald."""

    def change(self, crop: Crop, *tensors: Tensor) -> None:
        kept = self.R.uniform(LEAST_ENHANCEMENT, 1)
        for values in (tensors[0], crop["survey"].values):
            values[WITH_AGENT] = kept * values[WITH_AGENT] + (1 - kept) * values[WITHOUT_AGENT]


class RandNonEnhancingd(ByChance):
    """Takes all enhancement out of the core, and labels it so. It lies after ToSignald."""

    def change(self, crop: Crop, *tensors: Tensor) -> None:
        image, label = tensors
        around_core = (_smoothed(label[CORE].float()) > 0).float()
        image[WITH_AGENT].lerp_(image[WITHOUT_AGENT], _smoothed(around_core))
        label[ENHANCING] = False


def _smoothed(volume: Tensor) -> Tensor:
    """The mean of each voxel's 3³ neighbourhood."""
    return F.avg_pool3d(F.pad(volume, [1] * 6)[None], 3, 1)[0]
