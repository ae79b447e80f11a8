"""The three self-supervised tasks: what the network is shown, and how its answers are scored.

SwinVNETR only names them. The details follow Swin UNETR's pre-training, which has the same three.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.losses import ContrastiveLoss
from monai.transforms import MapTransform, Randomizable
from torch import Tensor, nn
from torch.nn import functional as F

from shared_networks.pretext import ROTATIONS

VIEWS = 2
HIDDEN_BLOCK = 16  # voxels a side
TEMPERATURE = 0.5


class PretextViewsd(Randomizable, MapTransform):
    """A crop -> two views, each turned in the axial plane and with `mask_ratio` of its blocks hidden."""

    def __init__(self, keys: KeysCollection, mask_ratio: float) -> None:
        super().__init__(keys)
        self.mask_ratio = mask_ratio

    def __call__(self, data: Mapping[Any, Tensor]) -> dict[str, Tensor]:
        turns = self.R.randint(ROTATIONS, size=VIEWS)
        whole = torch.stack([data[self.keys[0]].rot90(int(count), (1, 2)) for count in turns])
        hidden = torch.stack([self._hidden(whole.shape[2:]) for _ in range(VIEWS)])[:, None]
        return {"image": whole * ~hidden, "whole": whole, "hidden": hidden, "turns": torch.from_numpy(turns).long()}

    def _hidden(self, shape: torch.Size) -> Tensor:
        grid = [-(-size // HIDDEN_BLOCK) for size in shape]
        ranks = self.R.permutation(int(np.prod(grid))).reshape(grid)
        blocks = torch.from_numpy(ranks < max(1, round(self.mask_ratio * ranks.size)))
        x, y, z = (torch.arange(size) // HIDDEN_BLOCK for size in shape)
        return blocks[x][:, y][:, :, z]


def pretext_batch(
    batch: Mapping[str, Tensor], device: torch.device, non_blocking: bool
) -> tuple[Tensor, dict[str, Tensor]]:
    """(B, views, ...) -> (B·views, ...) inputs and targets on the device."""
    flat = {name: tensor.flatten(0, 1).to(device, non_blocking=non_blocking) for name, tensor in batch.items()}
    return flat.pop("image").float(), flat


class PretextLoss(nn.Module):
    """The sum of L1 on the hidden voxels, NT-Xent between views, and cross-entropy of the rotation."""

    def __init__(self) -> None:
        super().__init__()
        self.contrastive = ContrastiveLoss(TEMPERATURE)
        self.parts: dict[str, Tensor] = {}  # of the latest batch, for the log

    def forward(self, outputs: Any, targets: Mapping[str, Tensor]) -> Tensor:
        """The outputs of PretextSwinVNETR and the targets of `pretext_batch` -> a scalar."""
        inpainted, embeddings, rotations = (output.float() for output in outputs)
        with torch.autocast(inpainted.device.type, enabled=False):
            error = (inpainted - targets["whole"]).abs().mean(dim=1, keepdim=True)
            parts = {
                "inpainting": (error * targets["hidden"]).sum() / targets["hidden"].sum(),
                "contrastive": self.contrastive(*embeddings.unflatten(0, (-1, VIEWS)).unbind(1)),
                "rotation": F.cross_entropy(rotations, targets["turns"]),
            }
        self.parts = {name: part.detach() for name, part in parts.items()}
        return torch.stack(list(parts.values())).sum()
