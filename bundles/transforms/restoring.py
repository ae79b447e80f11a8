"""From region probabilities on the working grid to a label map on the input's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Transform

from bundles.cases.grid import Volume, bounding_box
from bundles.cases.labels import ENHANCING, NECROSIS, assessable, tissues_of
from bundles.cases.scan import Scan

THRESHOLD = 0.5


class RestoreLabelMapd(Transform):
    """Turns "pred" from (3, X, Y, Z) probabilities into (1, X, Y, Z) uint8 tissues on the input's grid.

    Probabilities are resampled and then thresholded, because resampled labels have ragged edges.
    """

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        scan: Scan = data["scan"]
        probabilities = torch.as_tensor(data["pred"]).detach().float().cpu().numpy()
        if probabilities.shape[1:] != scan.grid.shape:
            raise ValueError(f"The prediction is {probabilities.shape[1:]}, but its scan is {scan.grid.shape}.")
        tissues = np.zeros(scan.input_grid.shape, np.uint8)
        if (likely := probabilities.max(axis=0) > THRESHOLD).any():
            box = bounding_box(likely, margin=1)
            target = scan.input_grid.around(scan.grid[box])
            regions = np.stack([Volume(region, scan.grid).on(target, smooth=True) for region in probabilities])
            tumour = tissues_of(regions > THRESHOLD)
            if not assessable("ET", scan.missing):
                tumour[tumour == ENHANCING] = NECROSIS
            tissues = Volume(tumour, target).on(scan.input_grid)
        return {**data, "pred": MetaTensor(torch.from_numpy(tissues)[None], torch.tensor(scan.input_grid.affine))}
