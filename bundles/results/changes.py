"""The rows of changes.csv and lesion_changes.csv. There is no response category, as that needs the patient's state."""

from collections.abc import Iterator, Sequence
from typing import Any

from bundles.core.tissues import CAVITY
from bundles.results.measuring.matching import Match
from bundles.results.measuring.volumes import other_regions
from bundles.results.records import MaskFacts, Record
from bundles.results.visits import Visit, patients_with_visits, successive_visits

Row = dict[str, Any]

USUAL, PRODUCTS = ("wt", "tc", "et"), "products"
# Of slice thickness. Between 1 and 5 mm, most predicted volumes move by under a fifth, and enhancing rims by more.
SHARE_PER_MM, ET_SHARE_PER_MM = 0.055, 0.075
SAME_SHARE, SAME_ML = 0.1, 0.05
NO_ORDER = (
    "the order of this patient's visits is unclear: give dates as YYYY-MM-DD, in the ids or a table's date column"
)
NO_SCANS = "lesions were not followed, as that needs the scans of both visits"


def change_columns(others: Sequence[str]) -> tuple[str, ...]:
    def of(names: Sequence[str]) -> Iterator[str]:
        for name in names:
            kinds = (_unit(name), "percent")
            yield f"{name}_{_unit(name)}"
            yield from (f"{name}_{kind}_from_{start}" for start in ("first", "smallest") for kind in kinds)

    head = ("case", "first_case", "previous_case", "days")
    return *head, *of((*USUAL, PRODUCTS)), "new_lesions", "gone_lesions", "notes", *of(others)


def lesion_change_columns(others: Sequence[str]) -> tuple[str, ...]:
    sizes = (f"{name}_ml{ending}" for name in (*USUAL, *others) for ending in ("", "_from_previous"))
    return "case", "lesion", "previous_case", "previous_lesion", "status", *sizes


def _unit(quantity: str) -> str:
    return "mm2" if quantity == PRODUCTS else "ml"


def title_of(quantity: str) -> str:
    return quantity.upper() if quantity in USUAL else "sum of products" if quantity == PRODUCTS else quantity


def change_rows(records: Sequence[Record]) -> Iterator[Row]:
    for visits, is_ordered in patients_with_visits(records):
        if is_ordered:
            yield from (_change_row(visits[:place], visits[place]) for place in range(1, len(visits)))
        else:
            yield from ({"case": visit.case, "notes": NO_ORDER} for visit in visits)


def quantities_of(mask: MaskFacts) -> dict[str, float | None]:
    products = sum(lesion.product_mm2 or 0.0 for lesion in mask.lesions if lesion.measurable)
    volumes = {name: mask.measured[f"{name}_ml"] for name in (*USUAL, *other_regions(mask.origin.regions))}
    return volumes | {PRODUCTS: None if volumes["et"] is None else round(float(products), 2)}


def _change_row(before: list[Visit], visit: Visit) -> Row:
    row: Row = {"case": visit.case, "first_case": before[0].case, "previous_case": before[-1].case, "days": visit.days}
    within_slices: dict[str, list[str]] = {}
    for name, now in quantities_of(visit.mask).items():
        row[f"{name}_{_unit(name)}"] = now
        if now is None:
            continue
        known = [(each, value) for each in before if (value := quantities_of(each.mask)[name]) is not None]
        starts = {"first": known[0]} if known and known[0][0] is before[0] else {}
        starts |= {"smallest": min(known, key=lambda pair: pair[1])} if known else {}
        for start, (other, then) in starts.items():
            row[f"{name}_{_unit(name)}_from_{start}"] = round(now - then, 6)
            row[f"{name}_percent_from_{start}"] = round(100 * (now / then - 1), 1) if then else None
            if name != PRODUCTS and 0 < abs(now - then) <= then * (share := _slice_share(name, other, visit)):
                slices = f"{other.mask.slice_mm:.2g} and {visit.mask.slice_mm:.2g} mm"
                note = f"since {other.case} is within the {share:.0%} that slices of {slices} alone can cause"
                within_slices.setdefault(note, []).append(title_of(name))
    notes = [f"the change in {' and '.join(dict.fromkeys(names))} {note}" for note, names in within_slices.items()]
    notes += _unlike(before, visit)
    if (link := visit.link_from(before[-1])) and link.matrix:
        statuses = [_status(match, before[-1], visit) for match in link.matches]
        row |= {"new_lesions": statuses.count("new"), "gone_lesions": statuses.count("gone")}
    else:
        notes.append(f"lesions were not followed: {link.problem}" if link else NO_SCANS)
    return row | {"notes": "; ".join(notes)}


def _unlike(before: list[Visit], visit: Visit) -> list[str]:
    masks = [each.mask for each in (*before, visit)]
    differences: dict[str, set[object]] = {
        "were segmented from different sequences": {mask.origin.missing for mask in masks},
        "were segmented by different weights": {mask.weights for mask in masks},
        "have some masks edited and others not": {mask.edited for mask in masks},
    }
    return [f"the visits {what}, which changes volumes too" for what, values in differences.items() if len(values) > 1]


def _slice_share(region: str, first: Visit, second: Visit) -> float:
    if first.mask.slice_mm is None or second.mask.slice_mm is None:
        return 0.0
    difference = abs(first.mask.slice_mm - second.mask.slice_mm)
    return (ET_SHARE_PER_MM if region == "et" else SHARE_PER_MM) * difference if difference >= 0.5 else 0.0


def lesion_change_rows(records: Sequence[Record]) -> Iterator[Row]:
    for earlier, later in successive_visits(records):
        for match in link.matches if (link := later.link_from(earlier)) else ():
            row: Row = {"case": later.case, "previous_case": earlier.case, "status": _status(match, earlier, later)}
            row |= {"lesion": " ".join(map(str, match.later)), "previous_lesion": " ".join(map(str, match.earlier))}
            for name, (then, now) in _sizes(match, earlier, later).items():
                row |= {f"{name}_ml": now, f"{name}_ml_from_previous": round(now - then, 6) if match.was_seen else None}
            yield row


def _sizes(match: Match, earlier: Visit, later: Visit) -> dict[str, tuple[float, float]]:
    """Of the regions that can be assessed at both visits."""

    def total(visit: Visit, numbers: list[int], name: str) -> float:
        return round(sum((visit.mask.lesions[number - 1].volumes[f"{name}_ml"] or 0.0 for number in numbers), 0.0), 6)

    names = [name.lower() for name in later.mask.assessed if name in earlier.mask.assessed and name != CAVITY]
    return {name: (total(earlier, match.earlier, name), total(later, match.later, name)) for name in names}


def _status(match: Match, earlier: Visit, later: Visit) -> str:
    if not (match.earlier and match.later):
        return "outside the other scan" if not match.was_seen else "new" if match.later else "gone"
    moves = {
        "larger" if now > then else "smaller"
        for name, (then, now) in _sizes(match, earlier, later).items()
        if abs(now - then) > max(SAME_SHARE * then, _slice_share(name, earlier, later) * then, SAME_ML)
    }
    return "unchanged" if not moves else moves.pop() if len(moves) == 1 else "mixed"
