"""Puts one case into an output folder, without overwriting anything of the user's."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from bundles.core.errors import Refusal
from bundles.core.grid import Volume, bounding_box
from bundles.core.sequences import CONTRAST
from bundles.finding.case import Case
from bundles.formats.dicom.series import DicomSeries
from bundles.formats.files import write_bytes
from bundles.formats.stamp import Stamp
from bundles.preparing.label_maps import LabelMap
from bundles.preparing.scan import Scan
from bundles.results.folder import OutputFolder
from bundles.results.maps import encoded_maps, foreign_maps, remove_maps
from bundles.results.mask_files import encoded_mask
from bundles.results.records import SEEN_IN_TRAINING, MaskFacts, Record
from bundles.results.volumes import measure
from bundles.scoring.sheet import CaseScores

Pictures = Mapping[str, bytes]
"""By suffix."""


@dataclass(frozen=True, eq=False)
class CaseResult:
    case: Case
    scan: Scan
    tissues: Volume  # on the input's grid
    scheme: str  # how to number the mask
    weights: str
    made_from: dict[str, str]
    trained_on: bool = False
    confidence: float | None = None
    maps: Mapping[str, np.ndarray] = field(default_factory=dict)  # on the working grid
    reference: LabelMap | None = None


def save_result(folder: OutputFolder, result: CaseResult, draw: Callable[[CaseResult], Pictures] | None) -> Record:
    """The slow work is done first, so that other commands wait only while files are written."""
    case, scan = result.case.id, result.scan
    content, stamp = encoded_mask(
        result.tissues, Stamp(result.scheme, 0, scan.fingerprint, result.trained_on, scan.missing)
    )
    mask = MaskFacts(
        stamp=str(stamp),
        sha256=hashlib.sha256(content).hexdigest(),
        measured=measure(result.tissues[bounding_box(result.tissues.data)], scan.missing),
        warnings=[*scan.warnings, *[SEEN_IN_TRAINING] * result.trained_on],
        confidence=result.confidence,
        weights=result.weights,
        made_from=result.made_from,
        drawn=draw is not None,
        notes=list(scan.notes),
    )
    mask, seg = _with_seg(mask, result)
    reference = result.reference
    scores = CaseScores.of(case, result.tissues, reference, result.trained_on, scan.missing) if reference else None
    files = encoded_maps(folder.path, case, scan, result.maps)
    files |= {folder.picture_path(case, suffix): picture for suffix, picture in (draw(result) if draw else {}).items()}
    files |= {folder.seg_path(case): seg} if seg else {}

    with folder.changing():
        earlier = folder.current(case)
        _check_replaceable(folder, result, earlier.mask)
        if earlier.mask and earlier.mask.edited:
            return _keep_edited(folder, result, earlier.mask, draw)
        if earlier.mask and _is_same(earlier.mask, mask):
            mask, scores = _added_to(earlier.mask, mask), scores or earlier.scores
        else:
            folder.remove_views(case)
            remove_maps(folder.path, case)
        for path, each in files.items():
            write_bytes(path, each)
        # A record without its mask is dropped by the next command. A mask without its record would lose its warnings.
        record = folder.put(Record(case, mask, scores), result.reference)
        write_bytes(folder.mask_path(case), content)
    return record


def save_refusal(folder: OutputFolder, case: str, reason: str, reference: LabelMap | None) -> None:
    """With a `reference`, a case that has no mask counts as missed."""
    with folder.changing():
        record = replace(folder.record(case), refusal=reason)
        if not record.mask:
            record = replace(record, scores=CaseScores.of(case, None, reference) if reference else None)
        folder.put(record)


def _dicom_anchor(case: Case) -> DicomSeries | None:
    """The series that the mask lies on, if the case is DICOM."""
    return source if isinstance(source := case.sources[0][0], DicomSeries) else None


def _with_seg(mask: MaskFacts, result: CaseResult) -> tuple[MaskFacts, bytes | None]:
    if (series := _dicom_anchor(result.case)) is None:
        return mask, None
    from bundles.formats.dicom.seg_writing import encoded_seg

    try:
        seg = encoded_seg(result.tissues, series, result.scan.missing != CONTRAST, mask.edited)
    except Refusal as refusal:
        return replace(mask, warnings=[*mask.warnings, f"there is no DICOM SEG, because {refusal}"]), None
    return replace(mask, seg_sha256=hashlib.sha256(seg).hexdigest()), seg


def _check_replaceable(folder: OutputFolder, result: CaseResult, earlier: MaskFacts | None) -> None:
    case = result.case
    path, objection = folder.mask_path(case.id), None
    # A corrected mask may be its case's label, and is then kept like any edited mask. It cannot be its own reference.
    inputs = [file for file in case.files if file.exists() and (file != case.label or result.reference or not earlier)]
    if path.exists() and any(map(path.samefile, inputs)):
        objection = "is one of the inputs"
    elif path.exists() and not earlier:
        objection = "is not a mask that this command wrote"
    elif earlier and earlier.origin.scan not in (None, result.scan.fingerprint):
        objection = "is the mask of another scan"
    elif _dicom_anchor(case) and folder.seg_path(case.id).exists() and not folder.has_own_seg(case.id, earlier):
        path, objection = folder.seg_path(case.id), "is not a SEG as this command wrote it"
    elif result.maps and (foreign := foreign_maps(folder.path, case.id)):
        path, objection = foreign[0], "is not a map that this command wrote"
    if objection:
        name = path.relative_to(folder.path).as_posix()
        raise Refusal(f"Case {case.id}: {name} exists and {objection}. Choose another output_dir.")


def _is_same(earlier: MaskFacts, now: MaskFacts) -> bool:
    return earlier.stamp == now.stamp and earlier.made_from.get("mask") == now.made_from.get("mask")


def _added_to(earlier: MaskFacts, now: MaskFacts) -> MaskFacts:
    """Another command has made more of the same mask, such as its scores after its heat maps."""
    return replace(
        now,
        made_from=earlier.made_from | now.made_from,
        confidence=earlier.confidence if now.confidence is None else now.confidence,
        drawn=earlier.drawn or now.drawn,
    )


def _keep_edited(
    folder: OutputFolder, result: CaseResult, mask: MaskFacts, draw: Callable[[CaseResult], Pictures] | None
) -> Record:
    """The user's mask stands in for the new one, and is scored and drawn."""
    case = result.case.id
    scores = folder.record(case).scores
    if not mask.problem:
        if result.reference:
            scores = folder.scores_of(case, mask, result.reference)
        result = replace(result, tissues=folder.tissues(case, mask))
        mask, seg = _with_seg(mask, result)
        if seg:
            write_bytes(folder.seg_path(case), seg)
        if draw:
            for suffix, picture in draw(result).items():
                write_bytes(folder.picture_path(case, suffix), picture)
            mask = replace(mask, drawn=True)
    return folder.put(Record(case, replace(mask, made_from=result.made_from), scores), result.reference)
