"""Makes a case of a visit's series."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from bundles.core.errors import Refusal
from bundles.core.extras import needing_extra
from bundles.finding.case import Case
from bundles.finding.series.choice import choose
from bundles.finding.series.series import Seen, Series
from bundles.finding.series.visit import DicomVisit
from bundles.finding.series.weighting import weighting_of
from bundles.finding.wanted import WITHOUT_IT, Wanted
from bundles.formats.dicom.files import DicomFile

MOST_SERIES_NAMED = 30
OVERRULE = "To choose for yourself, see python -m bundles check DATA --key key.csv, and give that table as DATA."


def dicom_visits(files: Sequence[DicomFile]) -> list[DicomVisit]:
    with needing_extra("raw", "these scans are DICOM"):
        from bundles.finding.series.index import visits_in
    return visits_in(files)


def case_of_series(
    case: str, series: Sequence[Series], wanted: Wanted, ordered: Mapping[str, Series] | None = None
) -> Case:
    """The case that the headers propose. Its voxels have the last word when it is read."""
    return with_choice(
        Case(case, wanted=wanted.sequences, series=tuple(series), ordered=tuple((ordered or {}).items())), {}
    )


def with_choice(case: Case, seen: Seen) -> Case:
    """Gives a case the best of its series, by their headers and by what has been `seen` of their voxels."""
    choice = choose(case.series, case.wanted, dict(case.ordered), seen)
    for sequence in [name for name in choice.chosen if name not in case.wanted]:
        choice.verdicts[choice.chosen.pop(sequence)] = f"set aside: a {sequence}, which is not needed"
    in_order = sorted(choice.verdicts, key=lambda each: each.number or 0)
    missing = tuple(sequence for sequence in case.wanted if sequence not in choice.chosen)
    listed = "; ".join(f"{each.name}: {choice.verdicts[each]}" for each in in_order[:MOST_SERIES_NAMED])
    lacking = f"it has no {' or '.join(missing)} among its series ({listed}). {OVERRULE}"
    return replace(
        case,
        sources=tuple((choice.chosen[name].source, None) for name in case.wanted if name not in missing),
        rivals=tuple(each.source for each in choice.candidates if each not in choice.chosen.values()),
        missing=missing if choice.chosen else (),
        problem=None if not missing else f"{lacking} {WITHOUT_IT}" if choice.chosen else lacking,
        notes=choice.notes,
        verdicts=tuple((each.title, choice.verdicts[each]) for each in in_order),
    )


def case_of_visit(visit: DicomVisit, wanted: Wanted, named: Mapping[str, str] | None = None) -> Case:
    """Makes a case of a visit's series. `named` gives sequences their series, by number or UID."""
    ordered = {sequence: series_named(visit.series, name) for sequence, name in (named or {}).items()}
    case = case_of_series(visit.id, visit.series, wanted, ordered)
    labels = visit.segmentations
    several = f"it has {len(labels)} segmentations: {' and '.join(map(str, labels))}. Name one as the label in a table."
    return replace(
        case,
        label=labels[0] if len(labels) == 1 else None,
        label_problem=several if len(labels) > 1 else None,
        declared_patient=visit.patient,
        when=visit.id,
        origin=visit.origin,
    )


def series_named(visit: Sequence[Series], name: str) -> Series:
    """The series with this number or UID."""
    matching = [series for series in visit if name.removesuffix(".0") in (series.uid, str(series.number))]
    if not matching:
        raise Refusal(f"it has no series {name}. Correct the table.")
    if len({series.uid for series in matching}) > 1:
        raise Refusal(f"several of its series have the number {name}. Give the UID in the table.")
    best = _best_part(matching)
    if best.has_gaps:
        raise Refusal(f"in {best.name}, {best.fault}. Export it again.")
    return best


def with_series_of_before(case: Case, names: Mapping[str, str]) -> Case:
    """Gives each sequence the series that was taken for it before, wherever its name tells which that was."""
    found = {sequence: [each for each in case.series if each.name == name] for sequence, name in names.items()}
    taken = {sequence: _best_part(parts) for sequence, parts in found.items() if len({each.uid for each in parts}) == 1}
    return with_choice(replace(case, ordered=tuple((dict(case.ordered) | taken).items())), {}) if taken else case


def _best_part(parts: Sequence[Series]) -> Series:
    """Of the echoes and image types that share a UID, the one that would be taken."""
    usable = [series for series in parts if not weighting_of(series.protocol).objection] or parts
    return max(usable, key=lambda series: (round(series.protocol.echo_ms or 0), series.merit))
