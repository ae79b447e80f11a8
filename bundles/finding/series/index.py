"""DICOM files -> visits, each with its series. Every header is read once, and pixels only to tell copies."""

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from itertools import product
from pathlib import Path

import numpy as np
from tqdm import tqdm

from bundles.core.sequences import SEQUENCES
from bundles.finding.series.choice import choose
from bundles.finding.series.series import Series
from bundles.finding.series.visit import DicomVisit, Origin
from bundles.formats.dicom.files import DicomFile, opened, starts_as_dicom
from bundles.formats.dicom.headers import Frames, SeriesHeader, pixel_digest, quietly, read_header
from bundles.formats.dicom.lattice import UNEVEN, fitted_line, is_even, slice_numbers
from bundles.formats.dicom.series import DicomSeries

logger = logging.getLogger(__name__)

MOST_COPIES = 4  # of a slice. More images in one place are volumes, and their pixels are not compared
SEQUENCES_OF_A_WHOLE_STUDY = 3
LABELS = ("SEG", "RTSTRUCT")  # the modalities that can be a label, the better first
ADJOINING_SECONDS = 2 * 3600

Group = tuple[SeriesHeader, dict[DicomFile, Frames]]


@dataclass(frozen=True)
class _Found:
    header: SeriesHeader
    series: Series


def visits_in(files: Sequence[DicomFile]) -> list[DicomVisit]:
    found = _with_birth_dates([_Found(header, _series(header, frames)) for header, frames in _grouped(files)])
    by_uid = {each.header.uid: each.header for each in found}
    by_day: dict[tuple[object, str, str], list[_Found]] = defaultdict(list)
    for each in found:
        # A label may have been drawn years later, in a study of its own.
        drawn_on = (
            by_uid[uid] for uid in each.header.source_series if uid in by_uid and each.header.modality in LABELS
        )
        header = next(drawn_on, each.header)
        person, each = header.person, _Found(replace(each.header, study=header.study, date=header.date), each.series)
        is_known = _day(header.date) and (person.record_number or person.name)
        by_day[person.identity, header.date, "" if is_known else header.study].append(each)
    return [visit for (_, _, study), group in by_day.items() for visit in _visits(group, is_apart=bool(study))]


def _with_birth_dates(found: list[_Found]) -> list[_Found]:
    """Gives a series that has lost its birth date, as on a workstation, that of the same patient in its study."""

    def undated(header: SeriesHeader) -> tuple[str, tuple[str, str]]:
        return header.study, replace(header.person, birth_date="").identity

    known = {undated(each.header): each.header.person for each in found if each.header.person.birth_date}
    people = (known.get((each.header.study, each.header.person.identity), each.header.person) for each in found)
    return [replace(each, header=replace(each.header, person=who)) for each, who in zip(found, people, strict=True)]


def _grouped(files: Sequence[DicomFile]) -> Iterator[Group]:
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
                key = (
                    header.person.identity,
                    header.uid,
                    header.number,
                    protocol.image_type,
                    round(protocol.echo_ms or 0),
                )
                groups.setdefault(key, (header, {}))[1].setdefault(
                    (frames.instance or file, frames.depths), (file, frames)
                )
    if damaged:
        logger.warning("Ignored %d DICOM file(s) whose headers are damaged", damaged)
    return _joined_slices([(header, dict(instances.values())) for header, instances in groups.values()])


def _joined_slices(groups: list[Group]) -> Iterator[Group]:
    """Joins groups of files that are one series.

    Some anonymisers give each slice a series UID of its own. Its number and protocol then show the series.
    """
    joined: dict[object, Group] = {}
    for header, frames in groups:
        is_slice = header.number is not None and [len(each.depths) for each in frames.values()] == [1]
        key = replace(header, uid="") if is_slice and header.modality == "MR" else header
        joined.setdefault(key, (header, {}))[1].update(frames)
    return iter(joined.values())


def _without_copies(frames: dict[DicomFile, Frames]) -> dict[DicomFile, Frames]:
    """Keeps one of the files that were sent twice, and so have the same place and pixels under another UID."""
    places = {each.depths for each in frames.values()}
    if not len(places) < len(frames) <= MOST_COPIES * len(places):
        return frames
    with quietly(), suppress(Exception):  # a damaged file is refused when it is read
        distinct = {(frames[file].depths, stream and pixel_digest(stream)): file for file, stream in opened(frames)}
        if len(distinct) == len(places):
            return {file: frames[file] for file in distinct.values()}
    return frames


def _series(header: SeriesHeader, frames: dict[DicomFile, Frames]) -> Series:
    """Makes a series of its frames.

    A reformatted series often has one more image in another plane, which is left out.
    """
    usual = Counter(each.normal for each in frames.values()).most_common(1)[0][0]
    kept = _without_copies({file: each for file, each in frames.items() if _is_parallel(each.normal, usual)})
    depths = np.sort([depth for each in kept.values() for depth in each.depths])
    places = depths[np.unique(slice_numbers(depths), return_index=True)[1]]
    slices, slice_mm = len(places), float(fitted_line(places)[1]) if len(places) > 1 else 0.0
    first = next(iter(kept.values()))
    volumes = round(len(depths) / (slices * first.kinds)) if slices else 1
    fault, is_mri = None, header.has_pixels and header.modality == "MR"
    if not is_mri:
        fault = f"not an MR image ({header.modality or 'no modality'})"
    elif usual is None:
        fault = "its images have no position"
    elif not is_even(places):
        fault = UNEVEN
    name = f"series {'' if header.number is None else header.number}".strip()
    return Series(
        source=DicomSeries(name, tuple(sorted(kept)), header.modality in LABELS),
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
        is_mri=is_mri,
        has_gaps=fault is UNEVEN,
    )


def _is_parallel(first: tuple[float, ...] | None, second: tuple[float, ...] | None) -> bool:
    if first is None or second is None:
        return first == second
    return all(abs(a - b) < 0.025 for a, b in zip(first, second, strict=True))


def _visits(group: list[_Found], is_apart: bool) -> list[DicomVisit]:
    """Divides a patient's day, which is often one visit in several studies.

    A study with all four sequences is a visit of its own. So is each study, where several are nearly whole or their
    names differ. The day's first visit is named by the day alone, so that a later study renames nothing.
    """
    by_study: dict[str, list[_Found]] = defaultdict(list)
    for each in sorted(group, key=lambda each: (each.series.order, each.header.study)):
        by_study[each.header.study].append(each)
    choices = {study: choose([each.series for each in part]) for study, part in by_study.items()}
    # An untagged T1 may be no T1c, where another study that may hold the real one adjoins it.
    whole = [
        study
        for study, choice in choices.items()
        if len(choice.chosen) == len(SEQUENCES) and not (choice.contrast_is_guessed and _has_neighbour(study, by_study))
    ]
    others = [study for study, choice in choices.items() if choice.chosen and study not in whole]
    nearly_whole = sum(len(choices[study].chosen) >= SEQUENCES_OF_A_WHOLE_STUDY for study in others)
    names = {_plain_name(each.header.person.name) for each in group} - {()}
    apart = [*whole, *others] if nearly_whole > 1 or len(names) > 1 else whole
    rest = [study for study in others if study not in apart]
    parts = [part for part in (*([study] for study in apart), rest) if part]
    parts = sorted(parts, key=lambda part: list(by_study).index(part[0])) or [[]]
    parts[0] += [study for study in by_study if study not in (*whole, *others)]  # with no scan of ours, such as a CT
    return [
        _visit([each for study in part for each in by_study[study]], part[0] if is_apart or place else None)
        for place, part in enumerate(parts)
    ]


def _has_neighbour(study: str, by_study: dict[str, list[_Found]]) -> bool:
    own = [each.series.time for each in by_study[study]]
    others = [each.series.time for name, part in by_study.items() if name != study for each in part]
    return any(None in (a, b) or abs((a or 0) - (b or 0)) < ADJOINING_SECONDS for a, b in product(own, others))


def _plain_name(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", name.casefold()))


def _visit(group: list[_Found], study: str | None) -> DicomVisit:
    header = group[0].header
    sources = {
        each: source for each in range(len(group)) if isinstance(source := group[each].series.source, DicomSeries)
    }
    places = {file.path if file.member else file.path.parent for source in sources.values() for file in source.files}
    theirs = {n: each for n, each in sources.items() if not group[n].header.is_ours}
    labels = ([each for n, each in theirs.items() if group[n].header.modality == kind] for kind in LABELS)
    return DicomVisit(
        origin=Origin(header.person, _day(header.date), study, Path(os.path.commonpath(list(places)))),
        series=[each.series for each in group],
        segmentations=next(filter(None, labels), []),
    )


def _day(text: str) -> date | None:
    try:
        return date.fromisoformat(text.replace(".", "-"))
    except ValueError:
        return None
