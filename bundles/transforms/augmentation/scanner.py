"""What other coils, protocols and preparation do to a scan. These lie between ToSignald and FromSignald."""

from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from bundles.core.slices import slice_weights
from bundles.transforms.augmentation.chance import ByChance, Crop, as_float
from bundles.transforms.augmentation.filters import along, box_mean, resized

CURVATURES, CURVATURE_SPREAD, SLOPE_SPREAD = (-0.7, 0.25), 0.12, 0.12
MAX_GAMMA = 1.5
SLICE_MM = (2.5, 6.5)
SHIFT_SPREAD_MM, MAX_SHIFT_MM = 1.2, 3
MAX_EDGE_MM = 3
SAMPLED = np.s_[::3, ::3, ::3]


class RandCoilFieldd(ByChance):
    """Multiplies each sequence by exp(Σ q x² + l x) over the whole brain. Mostly that brightens the middle."""

    def change(self, crop: Crop, *tensors: Tensor) -> None:
        survey, curvature = crop["survey"], self.R.uniform(*CURVATURES)
        for sequence, values in zip(tensors[0], survey.values, strict=True):
            terms = [(self.R.normal(curvature, CURVATURE_SPREAD), self.R.normal(0, SLOPE_SPREAD), 0) for _ in range(3)]
            x, y, z = (
                torch.tensor(np.polyval(term, places), dtype=torch.float32).exp()
                for term, places in zip(terms, survey.crop_places, strict=True)
            )
            sequence.mul_(x[:, None, None]).mul_(y[:, None] * z)
            values *= np.exp(sum(np.polyval(term, places) for term, places in zip(terms, survey.places, strict=True)))


class RandGammad(ByChance):
    """Raises each sequence to a power of its own."""

    def change(self, crop: Crop, *tensors: Tensor) -> None:
        for sequence, values in zip(tensors[0], crop["survey"].values, strict=True):
            gamma = MAX_GAMMA ** self.R.uniform(-1, 1)
            signal = sequence.clamp_(min=1e-4).numpy()
            np.exp(np.multiply(np.log(signal, out=signal), gamma, out=signal), out=signal)  # quicker than a power
            values[:] = values.clip(min=1e-4) ** gamma


class RandMisalignd(ByChance):
    """Shifts each sequence but the first by a millimetre or two, as an imperfect registration does."""

    def change(self, crop: Crop, *tensors: Tensor) -> None:
        for sequence in tensors[0][1:]:
            shifts = np.rint(self.R.normal(0, SHIFT_SPREAD_MM, 3)).clip(-MAX_SHIFT_MM, MAX_SHIFT_MM).astype(int)
            padded = F.pad(sequence[None], [MAX_SHIFT_MM] * 6, "replicate")[0]
            starts = zip(MAX_SHIFT_MM + shifts, sequence.shape, strict=True)
            sequence.copy_(padded[tuple(slice(start, start + size) for start, size in starts)])


class RandBrainEdged(ByChance):
    """Strips the brain more tightly, or leaves dark bone and patches of bright dura. Keys: image, label."""

    def change(self, crop: Crop, *tensors: Tensor) -> None:
        (image, label), brain = tensors, crop["brain"][0]
        nearness = box_mean(as_float(brain), self.R.randint(1, MAX_EDGE_MM + 1))
        if self.R.random() < 0.4:
            brain &= nearness > 0.9
            label &= brain
            return
        rim = (nearness > 0.05) & ~brain
        voxels = torch.from_numpy(np.flatnonzero(rim.numpy()))
        patches = resized(torch.tensor(self.R.rand(8, 8, 8)).float(), brain.shape)
        patches, nearness = patches.take(voxels), nearness.take(voxels)
        for sequence in image:
            layer = (1 - 6 * (nearness - self.R.uniform(0.1, 0.4)).abs()).clamp(min=0)
            sequence.put_(voxels, self.R.uniform(0.1, 0.6) + self.R.uniform(0, 3) * patches * layer)
        brain |= rim


class RandThickSlicesd(ByChance):
    """Gives all sequences the same thick slices or, as often, most of them slices in a plane of their own."""

    def change(self, crop: Crop, *tensors: Tensor) -> None:
        image, brain = tensors[0], as_float(crop["brain"][0])
        shared, stripped_first = self.R.random() < 0.5, self.R.random() < 0.5
        was_brain = brain.numpy()[SAMPLED] > 0
        shared_slices = self._slices(brain.shape)
        blurred_brain = cache(lambda slices: along(brain, *slices))
        if shared and stripped_first:  # slices that are partly brain then count as brain
            crop["brain"][0] |= blurred_brain(shared_slices) > self.R.uniform(0.05, 0.5)
        for sequence, values in zip(image, crop["survey"].values, strict=True):
            if not shared and self.R.random() < 0.25:
                continue
            slices = shared_slices if shared else self._slices(brain.shape)
            before, blurred = sequence.numpy()[SAMPLED][was_brain], along(sequence.mul_(brain), *slices)
            if stripped_first:
                sequence.copy_(blurred)
            else:  # the edge of the brain was then not averaged with black
                torch.div(blurred, blurred_brain(slices).clamp_(min=0.05), out=sequence)
            if len(before) > 100:  # a survey cannot be blurred, so its mean and spread change as the crop's did
                after = sequence.numpy()[SAMPLED][crop["brain"][0].numpy()[SAMPLED]]
                kept = after.std() / max(before.std(), 1e-6)
                values[:] = values.mean() + after.mean() - before.mean() + kept * (values - values.mean())

    def _slices(self, shape: torch.Size) -> tuple[int, Tensor, Tensor]:
        axis, millimetres = self.R.randint(3), self.R.uniform(*SLICE_MM)
        averaging, spreading = slice_weights(shape[axis], millimetres, self.R.uniform(0, millimetres))
        return axis, torch.from_numpy(averaging), torch.from_numpy(spreading)
