"""The input layer as one transform."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Transform

from bundles.cases.case import Case
from bundles.cases.discovery import as_case
from bundles.cases.scan import read_scan


class LoadScand(Transform):
    """A Case, or {"image", "label"} paths -> "case", "scan", "image" and, `with_label`, "label".

    "image" is (4, X, Y, Z) on the working grid, NaN outside the brain. "label" is (1, X, Y, Z) tissues there.
    """

    def __init__(
        self,
        labels: str | None = None,
        sequence_order: tuple[str, ...] | None = None,
        check_swaps: bool = True,
        with_label: bool = False,
        allow_missing: bool = False,
    ) -> None:
        self.labels, self.sequence_order = labels, sequence_order
        self.check_swaps, self.with_label, self.allow_missing = check_swaps, with_label, allow_missing

    def __call__(self, data: Case | Mapping[str, Any]) -> dict[str, Any]:
        case = as_case(data, self.sequence_order)
        scan = read_scan(
            case,
            with_label=self.with_label,
            labels=self.labels,
            check_swaps=self.check_swaps,
            allow_missing=self.allow_missing,
        )
        # MONAI Label places its result by these two.
        source = {"spatial_shape": np.array(scan.input_grid.shape), "original_affine": scan.input_grid.affine}
        image = MetaTensor(torch.from_numpy(scan.image), meta=source | {"affine": torch.tensor(scan.grid.affine)})
        item = (dict(data) if isinstance(data, Mapping) else {}) | {"case": case, "scan": scan, "image": image}
        if scan.label:
            item["label"] = torch.from_numpy(scan.label.tumour.on(scan.grid))[None]
        return item
