"""The first step of every preprocessing."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import MapTransform

from bundles.preparing.reader import ScanReader


class LoadScand(MapTransform):
    """Makes tensors of the item's "scan", on the working grid. An item of MONAI Label has a path, which `reader` reads.

    Each key gets the (S, X, Y, Z) sequences in the reader's order, zero outside the brain. `brain_key` gets where each
    shows brain, and "regions" says what the prediction's channels will be.
    """

    def __init__(
        self, keys: KeysCollection = "image", brain_key: str = "brain", reader: ScanReader | None = None
    ) -> None:
        super().__init__(keys)
        self.brain_key, self.reader = brain_key, reader or ScanReader()

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        item: dict[Any, Any] = {"regions": self.reader.predicted, **data}
        if "scan" not in item:
            item["case"] = self.reader.case_of(item)
            item["scan"] = self.reader.read(item["case"])
        scan = item["scan"]
        # MONAI Label places its result by these two.
        source = {"spatial_shape": np.array(scan.input_grid.shape), "original_affine": scan.input_grid.affine}
        order = [scan.sequences.index(name) for name in self.reader.sequences]
        for key, channels in (dict.fromkeys(self.keys, scan.image) | {self.brain_key: scan.brain}).items():
            item[key] = MetaTensor(
                torch.from_numpy(channels[order]), meta=source | {"affine": torch.tensor(scan.grid.affine)}
            )
        return item
