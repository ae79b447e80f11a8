"""Makes a case of a visit's series."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from bundles.core.errors import Refusal
from bundles.core.extras import needing_raw_extra
from bundles.core.sequences import CONTRAST, PLAIN
from bundles.finding.case import Case, Origin
from bundles.finding.series.choice import Series, choose
from bundles.finding.series.visit import Visit
from bundles.finding.wanted import WITHOUT_IT, Wanted
from bundles.formats.dicom.files import DicomFile

MOST_SERIES_NAMED = 30
OVERRULE = "To choose for yourself, see python -m bundles check DATA --key key.csv, and give that table as DATA."


def dicom_visits(files: Sequence[DicomFile]) -> list[Visit]:
    with needing_raw_extra("these scans are DICOM"):
        from bundles.finding.series.index import visits_in
    return visits_in(files)


def case_of_series(
    case: str, series: Sequence[Series], wanted: Wanted, ordered: Mapping[str, Series] | None = None
) -> Case:
    choice = choose(series, wanted.sequences, ordered)
    in_order = sorted(choice.verdicts, key=lambda each: each.number or 0)
    verdicts = tuple((each.title, choice.verdicts[each]) for each in in_order)
    found = Case(case, wanted=wanted.sequences, notes=tuple(choice.notes), verdicts=verdicts)
    missing = [sequence for sequence in wanted.sequences if sequence not in choice.chosen]
    listed = "; ".join(f"{each.name}: {choice.verdicts[each]}" for each in in_order[:MOST_SERIES_NAMED])
    lacking = f"it has no {' or '.join(missing)} among its series ({listed}). {OVERRULE}"
    if len(missing) == len(wanted.sequences):
        return replace(found, problem=lacking)
    found = replace(
        found, sources=tuple((choice.chosen[name].source, None) for name in wanted.sequences if name not in missing)
    )
    if choice.in_doubt and (compared := {CONTRAST, PLAIN} & choice.chosen.keys()):
        candidates = " and ".join(each.name for each in choice.in_doubt)
        if len(compared) == 1:  # the voxels of one cannot settle it
            return replace(
                found, problem=f"no header tells which of {candidates} follows the contrast agent. {OVERRULE}"
            )
        doubt = f"neither the headers nor the voxels tell which of {candidates} follows the contrast agent. {OVERRULE}"
        found = replace(found, contrast_in_doubt=doubt)
    return replace(found, missing=tuple(missing), problem=f"{lacking} {WITHOUT_IT}") if missing else found


def case_of_visit(visit: Visit, wanted: Wanted, named: Mapping[str, str] | None = None) -> Case:
    """`named` gives sequences their series, by number or UID."""
    ordered = {sequence: series_named(visit.series, name) for sequence, name in (named or {}).items()}
    case = case_of_series(visit.id, visit.series, wanted, ordered)
    numbers = {each.source: _short_name(visit.series, each) for each in visit.series}
    chosen = tuple((name, numbers[source]) for name, (source, _) in zip(case.sequences, case.sources, strict=False))
    labels = visit.segmentations
    several = f"it has {len(labels)} segmentations: {' and '.join(map(str, labels))}. Name one as the label in a table."
    return replace(
        case,
        label=labels[0] if len(labels) == 1 else None,
        label_problem=several if len(labels) > 1 else None,
        declared_patient=visit.patient,
        when=visit.id,
        origin=Origin(visit.person.record_number, visit.person.name, visit.date, visit.folder, chosen),
    )


def series_named(visit: Sequence[Series], name: str) -> Series:
    """Of the echoes or image types under one number, the last echo's magnitude."""
    matching = [series for series in visit if name.removesuffix(".0") in (series.uid, str(series.number))]
    if not matching:
        raise Refusal(f"it has no series {name}. Correct the table.")
    if len({series.uid for series in matching}) > 1:
        raise Refusal(f"several of its series have the number {name}. Give the UID in the table.")
    best = max(matching, key=lambda series: ("P" not in series.protocol.image_type, series.protocol.echo_ms or 0))
    if best.fault and best.slices > 1 and "missing" in best.fault:
        raise Refusal(f"in {best.name}, {best.fault}. Export it again.")
    return best


def _short_name(visit: Sequence[Series], series: Series) -> str:
    is_unique = series.number is not None and len({each.uid for each in visit if each.number == series.number}) == 1
    return str(series.number) if is_unique else series.uid
