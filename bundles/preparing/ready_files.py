"""A prepared scan as files that need no preparing."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from bundles.core.errors import Refusal
from bundles.core.grid import Grid, Volume
from bundles.formats import nifti
from bundles.formats.files import write_bytes
from bundles.formats.images import IMAGE_SUFFIXES, image_stem
from bundles.formats.stamp import Stamp, sequence_stamp, voxel_checksum
from bundles.labels.regions import Regions
from bundles.labels.schemes import scheme_for
from bundles.labels.tissues import CAVITY
from bundles.preparing.label_maps import LabelMap
from bundles.preparing.scan import Scan

MARGIN = 4  # voxels of background, so that the corners show which value that is


def padded_grid(scan: Scan) -> Grid:
    return scan.grid.padded(MARGIN)


def storable(tissue: np.ndarray) -> np.ndarray:
    """Turns NaN into a background that no tissue has, and values into whole numbers where nothing is lost."""
    filled = np.nan_to_num(tissue, nan=np.nanmin(tissue) - 1 if (tissue == 0).any() else 0)
    whole = filled.clip(-(2**15), 2**15 - 1).astype(np.int16)
    return whole if np.array_equal(whole, filled) else filled


def sequences_on(scan: Scan, grid: Grid) -> dict[str, np.ndarray]:
    """The scan's sequences on a grid that shares the working grid's lattice."""
    channels = zip(scan.sequences, np.where(scan.brain, scan.image, np.float32(np.nan)), strict=True)
    return {
        name: storable(Volume(channel, scan.grid).on(grid, outside=np.nan))
        for name, channel in channels
        if name not in scan.missing
    }


def stamped_label(label: LabelMap, regions: Regions, grid: Grid) -> tuple[Volume, str]:
    tissues = Volume(label.scheme.to_tissues(label.stored.data, regions), label.stored.grid).on(grid)
    return Volume(tissues, grid), str(Stamp(scheme_for(regions).name, voxel_checksum(tissues), regions=regions))


def _with_its_cavity(label: LabelMap) -> Regions:
    """The label's regions, with its cavity if it has one. A later training may want it."""
    cavity = Regions.named(CAVITY)
    has_one = CAVITY not in label.shown.tissues and label.scheme.to_tissues(label.stored.data, cavity).any()
    return Regions({**label.shown, **cavity}) if has_one else label.shown


def encoded_sequences(scan: Scan) -> dict[str, bytes]:
    """Each sequence as a NIfTI file on the padded working grid."""
    grid = padded_grid(scan)
    return {
        name: nifti.compressed(Volume(data, grid), sequence_stamp(scan.slice_mm[name]))
        for name, data in sequences_on(scan, grid).items()
    }


def write_ready(case: str, scan: Scan, folder: Path) -> None:
    files, grid = encoded_sequences(scan), padded_grid(scan)
    if scan.label:
        files["seg"] = nifti.compressed(*stamped_label(scan.label, _with_its_cavity(scan.label), grid))
    write_unless_different(case, {folder / case / f"{case}_{name}.nii.gz": content for name, content in files.items()})


def write_unless_different(case: str, files: Mapping[Path, bytes]) -> None:
    """An image that is there already, in any format, may have been edited since."""
    for path, content in files.items():
        for other in filter(Path.exists, (path.with_name(f"{image_stem(path)}{suffix}") for suffix in IMAGE_SUFFIXES)):
            if other.read_bytes() != content:
                raise Refusal(f"Case {case}: {other} exists and differs. Remove it, or choose another output_dir.")
    for path, content in files.items():
        if not path.exists():
            write_bytes(path, content)
