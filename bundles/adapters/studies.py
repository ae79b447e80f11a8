"""A case as MONAI Label stores it: one 4D file, and a label map in labels/final."""

from functools import lru_cache
from importlib import import_module
from pathlib import Path

import numpy as np

from bundles.core.errors import Refusal
from bundles.core.grid import Grid, Volume
from bundles.core.labels import DEFAULT_SCHEME
from bundles.finding.case import Case
from bundles.formats import nifti
from bundles.formats.files import write_bytes
from bundles.formats.images import IMAGE_SUFFIXES, read_image
from bundles.formats.stamp import STUDY_STAMP, Stamp, voxel_checksum
from bundles.preparing.foreground import find_foreground
from bundles.preparing.scan import read_scan

FORMATS = ("nii.gz", "nrrd")
LABELS_FOLDER = "labels/final"


def write_study(case: Case, folder: Path, kind: str, labels: str | None, check_swaps: bool) -> tuple[str, ...]:
    """Returns the case's warnings. Label trains on every label map, so a test case's is left out."""
    labelled = bool(case.label or case.label_problem) and not case.held_out
    scan = read_scan(case, with_label=labelled, labels=labels, check_swaps=check_swaps)
    grid = scan.input_grid
    encode = import_module("bundles.formats.itk_formats").as_nrrd if kind == "nrrd" else nifti.compressed
    files = {folder / f"{case.id}.{kind}": encode(Volume(_stacked(case, grid), grid), STUDY_STAMP)}
    if scan.label:
        tissues = scan.label.tumour.on(grid)
        stamp = Stamp(DEFAULT_SCHEME, voxel_checksum(tissues))
        files[folder / LABELS_FOLDER / f"{case.id}.{kind}"] = encode(Volume(tissues, grid), str(stamp))
    for path, content in files.items():
        for other in filter(Path.exists, (path.with_name(case.id + suffix) for suffix in IMAGE_SUFFIXES)):
            if other.read_bytes() != content:
                raise Refusal(f"Case {case.id}: {other} exists and differs. Remove it, or choose another output_dir.")
    for path, content in files.items():
        if not path.exists():
            write_bytes(path, content)
    return scan.warnings


def _stacked(case: Case, grid: Grid) -> np.ndarray:
    """(X, Y, Z, 4), with intensities as they were."""
    read, channels = lru_cache(maxsize=1)(read_image), []
    for path, index in case.sources:
        image = read(path)
        tissue = find_foreground(Volume(image.data[..., index or 0], image.grid)).on(grid)
        channels.append(np.nan_to_num(tissue, nan=np.nanmin(tissue) - 1 if (tissue == 0).any() else 0))
    stack = np.stack(channels, axis=-1)
    whole = stack.clip(-(2**15), 2**15 - 1).astype(np.int16)
    return whole if np.array_equal(whole, stack) else stack
