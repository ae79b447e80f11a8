"""Finds label maps for scoring: a folder of masks, or the labels of a dataset."""

from dataclasses import replace
from pathlib import Path

from bundles.core.errors import Refusal
from bundles.core.labels import LabelScheme
from bundles.finding.case import Case
from bundles.finding.declarations import DECLARATION_FILE, Declaration
from bundles.finding.discovery import checked_ids, existing, find_cases
from bundles.finding.folders import find_exams, image_files, is_our_mask
from bundles.finding.names import LABEL, parse_name
from bundles.finding.series.exports import dicom_cases
from bundles.formats.dicom.files import is_dicom
from bundles.formats.images import image_stem


def find_predictions(given: Path) -> list[Case]:
    path = existing(given)
    if path.is_dir() and _is_dataset(path):  # masks may have been written beside their scans
        ours = [_mask_case(*found) for found in image_files(path) if is_our_mask(found[2]) and found[0] == path]
        return checked_ids(ours) or find_references(path)
    # nnU-Net leaves its dataset.json among its predictions. One further up describes the references only.
    own = path / DECLARATION_FILE
    scheme = Declaration.read(own).scheme() if own.is_file() else None
    return [replace(case, declared_scheme=scheme) for case in _masks_in(path)]


def find_references(given: Path, predictions: Path | None = None) -> list[Case]:
    """`predictions` may lie inside the references' folder."""
    path = existing(given)
    if _is_dataset(path):
        return _some([case for case in find_cases(path) if case.is_labelled], path)
    inside = predictions is not None and path in existing(predictions).parents
    cases = _masks_in(path, existing(predictions) if predictions and inside else None)
    return [replace(case, declared_scheme=_declared(case)) for case in cases]


def _is_dataset(path: Path) -> bool:
    if path.is_file():
        return image_stem(path) is None and not is_dicom(path)
    if any(exam.has_scans and LABEL in exam.files for exam in find_exams(path)[0]):
        return True
    return not any(image_files(path)) and any(case.sources for case in dicom_cases(path))


def _masks_in(path: Path, skip: Path | None = None) -> list[Case]:
    if path.is_dir():
        segs = ((path, found.stem, found) for found in sorted(path.glob("[!.]*.dcm")))
        files = list(image_files(path)) or list(segs)
    else:
        files = [(path.parent, image_stem(path) or path.stem, path)]
    return _some(checked_ids([_mask_case(*found) for found in files if skip not in found[2].parents]), path)


def _mask_case(folder: Path, stem: str, path: Path) -> Case:
    name = parse_name(stem)
    return Case((name.before or name.after or folder.name) if name and name.role == LABEL else stem, label=path)


def _declared(case: Case) -> LabelScheme | None:
    return Declaration.beside(case.label.parent).scheme() if isinstance(case.label, Path) else None


def _some(cases: list[Case], path: Path) -> list[Case]:
    if not cases:
        raise Refusal(f"found no label maps in {path}. Name them CASE.nii.gz or CASE_seg.nii.gz.")
    return cases
