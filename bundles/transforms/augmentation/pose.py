"""Flips, turns and zooms."""

from collections.abc import Hashable, Mapping

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional as F

from bundles.transforms.augmentation.chance import ByChance

MAX_DEGREES, MAX_ZOOM = 30, 1.3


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
