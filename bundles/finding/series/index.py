"""DICOM files -> visits, each with its series. Every header is read once, and no pixel."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np
from tqdm import tqdm

from bundles.finding.series.choice import Series, choose
from bundles.finding.series.pseudonyms import patient_id, visit_id
from bundles.finding.series.visit import Visit
from bundles.formats.dicom.files import DicomFile, opened, starts_as_dicom
from bundles.formats.dicom.headers import Frames, SeriesHeader, quietly, read_header
from bundles.formats.dicom.series import DicomSeries

logger = logging.getLogger(__name__)

SAME_PLACE_MM, UNEVEN_GAP = 0.05, 0.2  # the latter as a share of the usual gap
SEQUENCES_OF_A_WHOLE_STUDY = 3


@dataclass(frozen=True)
class _Found:
    header: SeriesHeader
    series: Series


def visits_in(files: Sequence[DicomFile]) -> list[Visit]:
    found = [_Found(header, _series(header, frames)) for header, frames in _grouped(files)]
    by_uid = {each.header.uid: each.header for each in found}
    by_day: dict[tuple[str, str, str], list[_Found]] = defaultdict(list)
    for each in found:
        # A SEG may have been drawn years later, in a study of its own.
        drawn_on = (by_uid[uid] for uid in each.header.source_series if uid in by_uid and each.header.modality == "SEG")
        header = next(drawn_on, each.header)
        person, each = header.person, _Found(replace(each.header, study=header.study, date=header.date), each.series)
        is_known = _day(header.date) and (person.record_number or person.name)
        by_day[patient_id(person), header.date, "" if is_known else header.study].append(each)
    return [visit for (_, _, study), group in by_day.items() for visit in _visits(group, is_apart=bool(study))]


def _grouped(files: Sequence[DicomFile]) -> Iterator[tuple[SeriesHeader, dict[DicomFile, Frames]]]:
    """Echoes and image types that share a series' UID are series of their own. A copy of a file counts once."""
    groups: dict[tuple[object, ...], tuple[SeriesHeader, dict[object, tuple[DicomFile, Frames]]]] = {}
    damaged = 0
    with quietly():
        for file, stream in tqdm(opened(files), "Reading headers", len(files), leave=False, disable=None, unit="file"):
            if not (stream and starts_as_dicom(stream)):
                continue
            try:
                header, frames = read_header(stream)
            except Exception:  # pydicom's errors have no common base. The series is refused later if it has a gap
                damaged += 1
                continue
            if header.uid:
                protocol = header.protocol
                key = (header.person, header.uid, header.number, protocol.image_type, round(protocol.echo_ms or 0))
                groups.setdefault(key, (header, {}))[1].setdefault(
                    (frames.instance or file, frames.depths), (file, frames)
                )
    if damaged:
        logger.warning("Ignored %d DICOM file(s) whose headers are damaged", damaged)
    return ((header, dict(instances.values())) for header, instances in groups.values())


def _series(header: SeriesHeader, frames: dict[DicomFile, Frames]) -> Series:
    """A reformatted series often has one more image in another plane, which is left out."""
    usual = Counter(each.normal for each in frames.values()).most_common(1)[0][0]
    kept = {file: each for file, each in frames.items() if _is_parallel(each.normal, usual)}
    depths = np.sort([depth for each in kept.values() for depth in each.depths])
    gaps = (steps := np.diff(depths))[steps > SAME_PLACE_MM]
    slices, slice_mm = len(gaps) + bool(len(depths)), float(np.median(gaps)) if len(gaps) else 0.0
    first = next(iter(kept.values()))
    volumes = round(len(depths) / (slices * first.echoes)) if slices else 1
    fault = None
    if not header.has_pixels or header.modality != "MR":
        fault = f"not an MR image ({header.modality or 'no modality'})"
    elif usual is None:
        fault = "its images have no position"
    elif len(gaps) and np.abs(gaps - slice_mm).max() > UNEVEN_GAP * slice_mm:
        fault = "slices are missing, or unevenly spaced"
    described = f" ({header.protocol.description})" if header.protocol.description else ""
    name = f"series {'' if header.number is None else header.number}".strip() + described
    return Series(
        source=DicomSeries(name, tuple(sorted(kept)), slices, header.modality == "SEG"),
        protocol=header.protocol,
        number=header.number,
        uid=header.uid,
        study=header.study,
        time=min((each.time for each in kept.values() if each.time is not None), default=None),
        slices=slices,
        slice_mm=slice_mm,
        coverage_mm=min([slices * slice_mm, *first.side_mm]),
        is_axial=bool(usual and np.abs(usual).argmax() == 2),
        volumes=volumes,
        fault=fault,
    )


def _is_parallel(first: tuple[float, ...] | None, second: tuple[float, ...] | None) -> bool:
    if first is None or second is None:
        return first == second
    return all(abs(a - b) < 0.025 for a, b in zip(first, second, strict=True))


def _visits(group: list[_Found], is_apart: bool) -> list[Visit]:
    """A visit is a patient and a day, often in several studies. Two that are each whole, or named apart, are two."""
    by_study: dict[str, list[_Found]] = defaultdict(list)
    for each in group:
        by_study[each.header.study].append(each)
    whole = sum(
        len(choose([each.series for each in part]).chosen) >= SEQUENCES_OF_A_WHOLE_STUDY for part in by_study.values()
    )
    names = {name.casefold() for each in group if (name := each.header.person.name)}
    if whole > 1 or len(names) > 1:
        return [_visit(part, study) for study, part in by_study.items()]
    return [_visit(group, group[0].header.study if is_apart else None)]


def _visit(group: list[_Found], study: str | None) -> Visit:
    header = group[0].header
    sources = {
        each: source for each in range(len(group)) if isinstance(source := group[each].series.source, DicomSeries)
    }
    places = {file.path if file.member else file.path.parent for source in sources.values() for file in source.files}
    return Visit(
        id=visit_id(header.person, _day(header.date), study),
        patient=patient_id(header.person),
        person=header.person,
        date=header.date,
        folder=Path(os.path.commonpath(list(places))),
        series=[each.series for each in group],
        segmentations=[each for n, each in sources.items() if each.is_segmentation and not group[n].header.is_ours],
    )


def _day(text: str) -> date | None:
    try:
        return date.fromisoformat(text.replace(".", "-"))
    except ValueError:
        return None
