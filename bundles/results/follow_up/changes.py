"""The rows of changes.csv. There is no response category, as that needs the patient's state."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from bundles.core.notices import Kind, kind_of
from bundles.core.resolution import showing
from bundles.measuring.comparisons import PRODUCTS, Change, Comparison
from bundles.results.follow_up.lesion_changes import status_of
from bundles.results.follow_up.soundness import Compared, objection
from bundles.results.follow_up.visits import Visit, patients_with_visits
from bundles.results.records import Record

Row = dict[str, Any]

USUAL = ("wt", "tc", "et")
CAVITY_COLUMNS = ("cavity_ml", "tc_percent_left", "et_percent_left")
RISE_PERCENT, FALL_PERCENT = 25, -50  # RANO's, for the sum of products
NO_ORDER = (
    "the order of this patient's visits is unclear: give dates as YYYY-MM-DD, in the ids or a table's date column"
)
NOT_COMPARED = "it has not been compared with the earlier visits yet: give the command again"
OTHER_BRAIN = "its brain is not that of any earlier visit, so it may be another patient's"


def change_columns(others: Sequence[str], has_cavity: bool) -> tuple[str, ...]:
    def of(names: Sequence[str]) -> Iterator[str]:
        for name in names:
            kinds = (unit_of(name), "percent")
            yield f"{name}_{unit_of(name)}"
            yield from (f"{name}_{kind}_from_{start}" for start in ("first", "smallest") for kind in kinds)

    head = ("case", "first_case", "previous_case", "days", *of((*USUAL, PRODUCTS)), "new_lesions", "gone_lesions")
    tail = ("notes", *of(others), "new_foci", "compared_at_mm", "thresholds", *CAVITY_COLUMNS * has_cavity)
    return tuple(dict.fromkeys((*head, *tail)))


def unit_of(quantity: str) -> str:
    return "mm2" if quantity == PRODUCTS else "ml"


def title_of(quantity: str) -> str:
    return quantity.upper() if quantity in USUAL else "sum of products" if quantity == PRODUCTS else quantity


def change_rows(records: Sequence[Record]) -> Iterator[Row]:
    for visits, is_ordered in patients_with_visits(records):
        for visit in visits[1:] if is_ordered else visits:
            comparison = visit.comparison
            if is_ordered and comparison and comparison.readings:
                yield _change_row(visits, visit, comparison)
            else:
                problem = NO_ORDER if not is_ordered else OTHER_BRAIN if comparison else NOT_COMPARED
                yield {"case": visit.case, "notes": f"paired by {visit.mask.paired_by}; {problem}"}


def _change_row(visits: Sequence[Visit], visit: Visit, comparison: Comparison) -> Row:
    by_case = {each.case: each for each in visits}
    *before, now = series = [(by_case[reading.case], reading) for reading in comparison.readings]
    first, previous = before[0][0], before[-1][0]
    row: Row = {"case": visit.case, "first_case": first.case, "previous_case": previous.case}
    row["days"] = None if visit.days is None or first.days is None else visit.days - first.days
    resolutions = [reading.resolution for _, reading in series]
    anchor = showing("et", resolutions)
    row["compared_at_mm"] = max(max(each[anchor]) for each in resolutions if anchor in each)
    blanks: dict[str, list[str]] = defaultdict(list)
    # RANO leaves the growth of such a focus to the reader, so the row must not say that all is as it was.
    unsummed = [n for n, focus in enumerate(comparison.own_foci, start=1) if focus.measurable and focus.target is False]
    is_sum_blind = unsummed and before[0][1].sizes[PRODUCTS] == 0
    for name in now[1].sizes:
        row |= _changes_of(name, [] if name == PRODUCTS and is_sum_blind else before, now, blanks)
    if not comparison.unfollowed:
        row |= _new_and_gone(comparison, before[-1], now)
    notes = [f"paired by {visit.mask.paired_by}" + ", and the brains agree" * (not comparison.unfollowed)]
    notes += [
        f"the change in {' and '.join(dict.fromkeys(names))} is blank because {why}" for why, names in blanks.items()
    ]
    notes += [f"focus {number} is measurable, but is no target, and so is not in the sum" for number in unsummed]
    if is_before_baseline := not first.mask.is_baseline and any(each.mask.is_baseline for each in visits):
        notes.append("RANO's thresholds apply only after the baseline")
    row["thresholds"] = None if is_before_baseline else _thresholds(row, is_all_summed=not unsummed)
    return row | _after_surgery(before[-1], now) | {"notes": "; ".join([*notes, *_remarks(series, comparison)])}


def _changes_of(name: str, before: Sequence[Compared], now: Compared, blanks: dict[str, list[str]]) -> Row:
    """One measure's size, and its changes since `before`. The reason for a blank is added to `blanks`."""
    unit, size = unit_of(name), now[1].sizes[name]
    row: Row = {f"{name}_{unit}": now[0].mask.measured.get(f"{name}_ml") if size is None else size}
    for start, candidates in (("first", before[:1]), ("smallest", before)):
        sizes = [then for _, reading in candidates if (then := reading.sizes[name]) is not None]
        if size is None or not sizes or len(sizes) < len(candidates):
            continue
        if why := next(filter(None, (objection(name, each, now) for each in candidates)), None):
            blanks[why].append(title_of(name))
            continue
        row[f"{name}_{unit}_from_{start}"] = round(size - min(sizes), 6)
        row[f"{name}_percent_from_{start}"] = round(100 * (size / min(sizes) - 1), 1) if min(sizes) else None
    return row


def _new_and_gone(comparison: Comparison, previous: Compared, now: Compared) -> Row:
    lesions, foci = (
        [status_of(each, previous, now) for each in part] for part in (comparison.lesions, comparison.foci)
    )
    row = {"new_lesions": lesions.count("new"), "gone_lesions": lesions.count("gone")}
    shows_et = None not in (previous[1].sizes["et"], now[1].sizes["et"]) and not objection("et", previous, now)
    is_open = "new" not in foci and any(_may_be_new(each) for each in comparison.foci)
    return row | ({"new_foci": foci.count("new")} if shows_et and not is_open else {})


def _may_be_new(focus: Change) -> bool:
    """Whether it shows only in this visit's thin slices, so that the previous visit's thick ones may have hidden it."""
    return not (focus.numbers[0] or focus.sizes[0]["et"] or focus.sizes[1]["et"])


def _thresholds(row: Row, is_all_summed: bool) -> str | None:
    """Names the thresholds of RANO that were crossed. It is blank, and not "none", unless all could be tested."""
    if "products_mm2_from_smallest" not in row:
        return "new focus" if row.get("new_foci") and "et_ml_from_smallest" in row else None
    rise, fall = row["products_percent_from_smallest"], row["products_percent_from_first"]
    crossed = {
        f"products +{RISE_PERCENT}%": row["products_mm2"] > 0 if rise is None else rise >= RISE_PERCENT,
        f"products {FALL_PERCENT}%": fall is not None and fall <= FALL_PERCENT,
        "new focus": row.get("new_foci"),
    }
    return "; ".join(filter(crossed.get, crossed)) or ("none" if "new_foci" in row and is_all_summed else None)


def _after_surgery(previous: Compared, now: Compared) -> Row:
    """The cavity, and how much of the previous visit's tumour is left if the cavity is new."""
    row: Row = {"cavity_ml": (cavity := now[0].mask.measured.get("cavity_ml"))}
    for name in ("tc", "et") if cavity and not previous[0].mask.measured.get("cavity_ml") else ():
        then, left = previous[1].sizes[name], now[1].sizes[name]
        if then and left is not None and not objection(name, previous, now):
            row[f"{name}_percent_left"] = round(100 * left / then, 1)
    return row


def _remarks(series: Sequence[Compared], comparison: Comparison) -> Iterator[str]:
    for visit, reading in series:
        if reading.was_segmented_again:
            slices = "/".join(f"{max(sizes):.2g}" for sizes in reading.resolution.values())
            yield f"{visit.case} was segmented again from {'/'.join(reading.resolution)} at {slices} mm"
    for focus in filter(_may_be_new, comparison.foci):
        yield f"focus {focus.numbers[1][0]} may be new, but does not show as these visits were compared"
    if comparison.left_out:
        yield f"{' and '.join(comparison.left_out)} lacked a sequence, and played no part"
    if comparison.unfollowed:
        yield f"the brains were not compared, and lesions were not followed: {comparison.unfollowed}"
    if series[0][1].sizes[PRODUCTS] == 0:
        yield f"{series[0][0].case} has no measurable focus, so there are no targets"
    if len({(visit.mask.edited, visit.mask.weights) for visit, _ in series}) > 1:
        yield "the masks were not all made in the same way, which changes volumes too"
    for visit, _ in series:
        warnings = (each for each in visit.record.warnings if kind_of(each) != Kind.THICK_SLICES)
        yield from (f"{visit.case}: {warning}" for warning in warnings)
