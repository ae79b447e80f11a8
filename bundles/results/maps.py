"""Heat maps as files that overlay their scan in a viewer."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from bundles.core.grid import Volume
from bundles.core.labels import REGIONS
from bundles.formats import nifti
from bundles.formats.images import description_of
from bundles.formats.stamp import MAPS_FOLDER
from bundles.preparing.scan import Scan

MAP_TITLES = {
    **{f"gradcam_{region.lower()}": f"Grad-CAM {region}" for region in REGIONS},
    "attention": "Non-local attention",
    "etrans_before": "Before ETrans",
    "etrans_after": "After ETrans",
    "uncertainty": "Uncertainty",
    **{f"probability_{region.lower()}": f"Probability of {region}" for region in REGIONS},
}
DESCRIPTION = "bundles map"
STEPS = 256  # float32 that is rounded to these compresses to a fraction of its size


def map_path(folder: Path, case: str, name: str) -> Path:
    return folder / MAPS_FOLDER / f"{case}_{name}.nii.gz"


def encoded_maps(folder: Path, case: str, scan: Scan, maps: Mapping[str, np.ndarray]) -> dict[Path, bytes]:
    files = {}
    for name, values in maps.items():
        restored = Volume(np.rint(values * STEPS) / STEPS, scan.grid).on(scan.input_grid, smooth=True)
        description = f"{DESCRIPTION} {name}{'' if values.any() else ' empty'}"
        files[map_path(folder, case, name)] = nifti.compressed(Volume(restored, scan.input_grid), description)
    return files


def foreign_maps(folder: Path, case: str) -> list[Path]:
    return [path for path in _existing(folder, case) if not _is_ours(path)]


def remove_maps(folder: Path, case: str) -> None:
    for path in filter(_is_ours, _existing(folder, case)):
        path.unlink()


def _existing(folder: Path, case: str) -> Iterator[Path]:
    return filter(Path.exists, (map_path(folder, case, name) for name in MAP_TITLES))


def _is_ours(path: Path) -> bool:
    return description_of(path).startswith(DESCRIPTION)
