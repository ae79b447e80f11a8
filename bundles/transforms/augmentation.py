"""What training crops go through, so that weights from a few hospitals hold at others.

MONAI has most of these, but its versions would keep a CPU waiting, and would paint over the zero background.
"""

from collections.abc import Hashable, Mapping

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform, Randomizable
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional as F

JITTER = 0.15
MAX_DEGREES, MAX_ZOOM = 30, 1.3
MAX_GAMMA, MAX_BIAS, MAX_NOISE, MAX_SLICE_MM = 1.5, 0.1, 0.3, 5
BLACK = -4.0  # about the z-score of no signal, which gamma and a bias field act from


class ByChance(Randomizable, MapTransform):
    def __init__(self, keys: KeysCollection, prob: float) -> None:
        MapTransform.__init__(self, keys)
        self.prob = prob


class RandPosed(ByChance):
    """Flips a crop along each axis by chance and, with chance `prob`, turns and zooms it."""

    def __call__(self, data: Mapping[Hashable, Tensor]) -> dict[Hashable, Tensor]:
        axes = [axis for axis in (1, 2, 3) if self.R.random() < 0.5]
        posed = {key: data[key].flip(axes) for key in self.keys}
        if self.R.random() < self.prob:
            grid = self._grid(posed[self.keys[0]].shape[1:])
            for key, part in posed.items():
                mode = "bilinear" if part.is_floating_point() else "nearest"
                posed[key] = F.grid_sample(part[None].float(), grid, mode, "reflection", False)[0].to(part.dtype)
        return {**data, **posed}

    def _grid(self, shape: torch.Size) -> Tensor:
        turn = Rotation.from_euler("xyz", self.R.uniform(-MAX_DEGREES, MAX_DEGREES, 3), degrees=True).as_matrix()
        sides = np.array(shape[::-1])  # the grid runs from -1 to 1 along every side, last axis first
        matrix = MAX_ZOOM ** self.R.uniform(-1, 1) * turn * sides / sides[:, None]
        return F.affine_grid(F.pad(torch.tensor(matrix).float(), [0, 1])[None], [1, 1, *shape], align_corners=False)


class RandScannerd(ByChance):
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


class RandDropSequenced(ByChance):
    """Blanks one sequence with chance `prob`. That is how the network is shown a missing one."""

    def __call__(self, data: Mapping[Hashable, Tensor]) -> dict[Hashable, Tensor]:
        if self.R.random() >= self.prob:
            return dict(data)
        blank = torch.tensor(self.R.randint(len(data[self.keys[0]])))
        return {**data, **{key: data[key].index_fill(0, blank, 0) for key in self.keys}}
