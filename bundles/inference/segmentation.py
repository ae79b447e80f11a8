"""The Python call: one case in, its mask and volumes out, and no file written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bundles.cases.binding import Exam, bind
from bundles.cases.case import Case
from bundles.cases.declarations import Declaration
from bundles.cases.discovery import find_cases
from bundles.cases.grid import Volume
from bundles.cases.labels import REGIONS, SCHEMES
from bundles.cases.sequences import SEQUENCES
from bundles.errors import Refusal
from bundles.inference.ensemble import Ensemble
from bundles.inference.volumes import measure
from bundles.inference.votes import confidence


@dataclass(frozen=True, eq=False)
class Segmentation:
    mask: np.ndarray  # (X, Y, Z) uint8, on the T1c's grid
    affine: np.ndarray  # voxel index -> RAS millimetres, as in nibabel
    volumes: dict[str, float | None]  # millilitres by region. None is not assessable
    lesions: int
    confidence: float | None
    warnings: tuple[str, ...]


def segment_case(
    scan: str | Path | Mapping[str, str | Path], bundles: Sequence[str | Path] | None = None, **settings: Any
) -> Segmentation:
    """Segments a folder or 4D file that holds one case, or {"T1c": path, ...}. Raises Refusal with the cause.

    `settings` are those of `python -m bundles segment`, such as tta, allow_missing and device.
    """
    try:
        ensemble = Ensemble(bundles, **settings)
        evaluator = ensemble.evaluator([_only_case(scan, ensemble.settings.sequence_order)], [])
        evaluator.run()
    except SystemExit as stop:  # how the pipeline ends a command
        if not isinstance(stop.code, str):
            raise KeyboardInterrupt from None
        raise Refusal(stop.code.removeprefix("Error: ")) from None
    item: Any = evaluator.state.output
    read, tissues = item["scan"], item["pred"][0].numpy()
    measured: Any = measure(Volume(tissues, read.input_grid), read.missing)
    return Segmentation(
        SCHEMES[ensemble.settings.output_labels].from_tissues(tissues),
        read.input_grid.affine,
        {region: measured[f"{region.lower()}_ml"] for region in REGIONS},
        measured["lesions"],
        confidence(item["votes"], read.missing),
        read.warnings,
    )


def _only_case(scan: str | Path | Mapping[str, str | Path], sequence_order: tuple[str, ...] | None) -> Case:
    if isinstance(scan, Mapping):
        if unknown := [name for name in scan if name not in SEQUENCES]:
            raise Refusal(f"{unknown[0]} is not a sequence. Use the keys {', '.join(SEQUENCES)}.")
        files = {name: [Path(path).expanduser()] for name, path in scan.items()}
        return bind(Exam("scan", Path(), files), Declaration(), None)
    first, *others = find_cases(scan, sequence_order)
    if others:
        raise Refusal(f"{scan} holds {len(others) + 1} cases. Name one, or use python -m bundles segment.")
    return first
