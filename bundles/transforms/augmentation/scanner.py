"""What other coils, protocols and preparation do to a scan. These lie between ToSignald and FromSignald."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from bundles.core.slices import thick_slices
from bundles.transforms.augmentation.chance import ByChance, Crop, along

CURVATURES, CURVATURE_SPREAD, SLOPE_SPREAD = (-0.7, 0.25), 0.12, 0.12
MAX_GAMMA = 1.5
SLICE_MM = (2.5, 6.5)
SHIFT_SPREAD_MM, MAX_SHIFT_MM = 1.2, 3
MAX_EDGE_MM = 3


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
            sequence.clamp_(min=1e-4).log_().mul_(gamma).exp_()  # several times quicker than pow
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
        nearness, reach = brain.float(), self.R.randint(1, MAX_EDGE_MM + 1)
        for axis, size in enumerate(brain.shape):
            window = ((torch.arange(size)[:, None] - torch.arange(size)).abs() <= reach).float()
            nearness = along(nearness, axis, window / window.sum(dim=0))
        if self.R.random() < 0.4:
            brain &= nearness > 0.9
            label &= brain
            return
        rim = (nearness > 0.05) & ~brain
        patches = F.interpolate(torch.tensor(self.R.rand(1, 1, 8, 8, 8)).float(), brain.shape, mode="trilinear")[0, 0]
        patches, nearness = patches[rim], nearness[rim]
        for sequence in image:
            layer = (1 - 6 * (nearness - self.R.uniform(0.1, 0.4)).abs()).clamp(min=0)
            sequence[rim] = self.R.uniform(0.1, 0.6) + self.R.uniform(0, 3) * patches * layer
        brain |= rim


class RandThickSlicesd(ByChance):
    """Gives all sequences the same thick slices or, as often, most of them slices in a plane of their own."""

    def change(self, crop: Crop, *tensors: Tensor) -> None:
        image, brain = tensors[0], crop["brain"][0].float()
        shared, stripped_first = self.R.random() < 0.5, self.R.random() < 0.5
        plane, was_brain = self._plane(brain.shape), brain[::3, ::3, ::3] > 0
        if shared and stripped_first:  # slices that are partly brain then count as brain
            crop["brain"][0] |= along(brain, *plane) > self.R.uniform(0.05, 0.5)
        for sequence, values in zip(image, crop["survey"].values, strict=True):
            if not shared:
                if self.R.random() < 0.25:
                    continue
                plane = self._plane(brain.shape)
            before = sequence[::3, ::3, ::3][was_brain]
            sequence.copy_(along(sequence * brain, *plane))
            if not stripped_first:  # the edge of the brain was then not averaged with black
                sequence.div_(along(brain, *plane).clamp_(min=0.05))
            if len(before) > 100:  # a survey cannot be blurred, so its mean and spread change as the crop's did
                after = sequence[::3, ::3, ::3][crop["brain"][0, ::3, ::3, ::3]]
                kept = float(after.std() / before.std().clamp(min=1e-6))
                values[:] = values.mean() + float(after.mean() - before.mean()) + kept * (values - values.mean())

    def _plane(self, shape: torch.Size) -> tuple[int, Tensor]:
        axis, millimetres = self.R.randint(3), self.R.uniform(*SLICE_MM)
        return axis, torch.from_numpy(thick_slices(shape[axis], millimetres, self.R.uniform(0, millimetres)))
