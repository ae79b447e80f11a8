"""Changes to the normalised crop."""

import torch
from torch import Tensor

from bundles.transforms.augmentation.chance import ByChance, Crop

JITTER, MAX_NOISE = 0.15, 0.4  # in units of the normalised intensity


class RandJitterd(ByChance):
    """Scales and shifts each sequence inside the brain."""

    def change(self, crop: Crop, *tensors: Tensor) -> None:
        for sequence in tensors[0]:
            scale, shift = self.R.uniform(-JITTER, JITTER, 2)
            sequence.add_((sequence * scale).add_(shift).mul_(crop["brain"][0]))


class RandBrainNoised(ByChance):
    """Adds Gaussian noise inside the brain, to one sequence or more."""

    def change(self, crop: Crop, *tensors: Tensor) -> None:
        image, generator = tensors[0], torch.Generator().manual_seed(self.R.randint(2**31))
        for index in self.R.permutation(len(image))[: self.R.randint(1, len(image) + 1)]:
            noise = torch.randn(image.shape[1:], generator=generator).mul_(crop["brain"][0])
            image[index].add_(noise, alpha=self.R.uniform(0, MAX_NOISE))


class RandDropSequenced(ByChance):
    """Blanks one sequence. That is how the network is shown a missing one."""

    def change(self, crop: Crop, *tensors: Tensor) -> None:
        if len(image := tensors[0]) > 1:
            image[self.R.randint(len(image))] = 0
