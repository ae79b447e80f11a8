"""The intensity augmentation of format 2, so that an unfinished run ends with the recipe that it began with."""

from collections.abc import Hashable, Mapping

import torch
from torch import Tensor
from torch.nn import functional as F

from bundles.transforms.augmentation.chance import ByChance

JITTER = 0.15
MAX_GAMMA, MAX_BIAS, MAX_NOISE, MAX_SLICE_MM = 1.5, 0.1, 0.3, 5
BLACK = -4.0  # about the z-score of no signal, which gamma and a bias field act from


class RandFormat2Scannerd(ByChance):
    """Scales and shifts each sequence, and gives it each of thick slices, gamma, bias and noise with chance `prob`."""

    def __call__(self, data: Mapping[Hashable, Tensor]) -> dict[Hashable, Tensor]:
        return {**data, **{key: self._changed(data[key]) for key in self.keys}}

    def _changed(self, crop: Tensor) -> Tensor:
        image = torch.empty_like(crop)
        for given, result in zip(crop, image, strict=True):
            changed = given
            for change in (self._thick_slices, self._gamma, self._bias_field, self._noise):
                if self.R.random() < self.prob:
                    changed = change(changed)
            scale, shift = self.R.uniform(-JITTER, JITTER, 2)
            torch.mul(changed, 1 + scale, out=result).add_(shift).mul_(given != 0)
        return image

    def _thick_slices(self, sequence: Tensor) -> Tensor:
        axis = self.R.randint(3)
        size = sequence.shape[axis]
        slices = F.adaptive_avg_pool1d(torch.eye(size)[None], round(size / self.R.uniform(1.5, MAX_SLICE_MM)))
        return (sequence.movedim(axis, -1) @ F.interpolate(slices, size, mode="linear")[0]).movedim(-1, axis)

    def _gamma(self, sequence: Tensor) -> Tensor:
        """Keeps the value and the slope at the mean, as normalising afterwards roughly would."""
        gamma = MAX_GAMMA ** self.R.uniform(-1, 1)
        return (1 - (1 - sequence / BLACK).clamp_(min=1e-3).log_().mul_(gamma).exp_()) * (BLACK / gamma)

    def _bias_field(self, sequence: Tensor) -> Tensor:
        x, y, z = (torch.linspace(-1, 1, size) * self.R.uniform(-MAX_BIAS, MAX_BIAS) for size in sequence.shape)
        return torch.addcmul(sequence, sequence - BLACK, x[:, None, None] + y[:, None] + z)

    def _noise(self, sequence: Tensor) -> Tensor:
        generator = torch.Generator().manual_seed(self.R.randint(2**31))
        return sequence.add(torch.randn(sequence.shape, generator=generator), alpha=self.R.uniform(0, MAX_NOISE))
