"""Heat maps as files that overlay their scan in a viewer."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from bundles.cases import nifti
from bundles.cases.grid import Volume
from bundles.cases.labels import REGIONS
from bundles.cases.readers import description_of
from bundles.cases.scan import Scan
from bundles.cases.stamp import MAPS_FOLDER
from bundles.files import write_bytes

MAP_TITLES = {
    **{f"gradcam_{region.lower()}": f"Grad-CAM {region}" for region in REGIONS},
    "attention": "Non-local attention",
    "etrans_before": "Before ETrans",
    "etrans_after": "After ETrans",
    "uncertainty": "Uncertainty",
}
DESCRIPTION = "bundles map"
STEPS = 256  # float32 that is rounded to these compresses to a fraction of its size


def map_path(folder: Path, case: str, name: str) -> Path:
    return folder / MAPS_FOLDER / f"{case}_{name}.nii.gz"


def write_maps(folder: Path, case: str, scan: Scan, maps: Mapping[str, np.ndarray]) -> None:
    for name, values in maps.items():
        restored = Volume(np.rint(values * STEPS) / STEPS, scan.grid).on(scan.input_grid, smooth=True)
        description = f"{DESCRIPTION} {name}{'' if values.any() else ' empty'}"
        write_bytes(map_path(folder, case, name), nifti.compressed(Volume(restored, scan.input_grid), description))


def existing_maps(folder: Path, case: str) -> Iterator[Path]:
    return filter(Path.exists, (map_path(folder, case, name) for name in MAP_TITLES))


def is_our_map(path: Path) -> bool:
    return description_of(path).startswith(DESCRIPTION)
