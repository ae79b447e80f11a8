"""The training loss."""

import torch
from monai.losses import DiceLoss
from torch import Tensor, nn
from torch.nn import functional as F


class RegionLoss(nn.Module):
    """Dice plus cross-entropy with one sigmoid per region, in float32.

    MONAI's DiceCELoss would take a softmax across the regions, which are nested and must not compete.
    Dice is taken over the whole batch, so that a crop with no tumour has a useful gradient.
    """

    def __init__(self, squared_dice: bool = False) -> None:
        super().__init__()
        self.dice = DiceLoss(sigmoid=True, squared_pred=squared_dice, batch=True, smooth_nr=1.0, smooth_dr=1.0)

    def forward(self, logits: Tensor, regions: Tensor) -> Tensor:
        """(B, 3, X, Y, Z) logits and masks -> a scalar."""
        with torch.autocast(logits.device.type, enabled=False):
            logits, regions = logits.float(), regions.float()
            return self.dice(logits, regions) + F.binary_cross_entropy_with_logits(logits, regions)
