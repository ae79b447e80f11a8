"""What the report says of each visit of a patient who has several."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bundles.measuring.comparisons import PRODUCTS, Change
from bundles.results.follow_up.changes import change_rows, title_of
from bundles.results.follow_up.lesion_changes import compared_pairs, sound_sizes, status_of
from bundles.results.follow_up.soundness import Compared
from bundles.results.follow_up.visits import patients_with_visits
from bundles.results.records import Record

Entry = dict[str, Any]

ENDING = "_percent_from_first"


def visit_entries(records: Sequence[Record]) -> dict[str, Entry]:
    """What the page knows of each visit, by case.

    Visits that are registered to each other share a `frame`, the world space of the first of them.
    """
    entries: dict[str, Entry] = defaultdict(dict)
    siblings: dict[str, list[str]] = {}  # of each case, all the cases of its patient
    for patient, (visits, is_ordered) in enumerate(patients_with_visits(records)):
        cases = [visit.case for visit in visits]
        siblings |= dict.fromkeys(cases, cases)
        for place, visit in enumerate(visits if is_ordered else ()):
            link = visit.record.link if visit.comparison else None
            facts: Entry = {"patient": f"{patient} {place}", "number": 1, "frame": place, "toFrame": np.eye(4).tolist()}
            if link and link.earlier:  # otherwise it starts a timeline, as another brain does
                earlier = entries[link.earlier]["visit"]
                facts |= {"patient": earlier["patient"], "number": earlier["number"] + 1}
                if link.anatomies:
                    to_frame = np.array(earlier["toFrame"]) @ np.linalg.inv(np.array(link.matrix))
                    facts |= {"frame": earlier["frame"], "toFrame": to_frame.round(5).tolist()}
            entries[visit.case]["visit"] = facts | {"days": visit.days}
    for row in change_rows(records):
        crossed = row.get("thresholds")
        entries[row["case"]] |= {
            "change": list(_changes_in_words(row)),
            "thresholds": crossed and f"RANO thresholds crossed: {crossed}.",
            "remarks": " ".join(f"{_sentence(note, siblings[row['case']])}." for note in row["notes"].split("; ")),
        }
    for comparison, previous, now in compared_pairs(records):
        entries[now[0].case] |= {
            "statuses": {n: status_of(each, previous, now) for each in comparison.lesions for n in each.numbers[1]},
            "previous": previous[0].case,
            "foci": [_focus_story(change, previous, now) for change in comparison.foci],
        }
    return entries


def _sentence(note: str, cases: Sequence[str]) -> str:
    """Starts it with a capital, unless it starts with a case's id."""
    starts_with_id = any(note.startswith((f"{case} ", f"{case}:")) for case in cases)
    return note if starts_with_id else note[:1].upper() + note[1:]


def _changes_in_words(row: Entry) -> Iterator[str]:
    percents = {title_of(name.removesuffix(ENDING)): value for name, value in row.items() if name.endswith(ENDING)}
    if changes := ", ".join(f"{title} {percent:+.0f}%" for title, percent in percents.items() if percent is not None):
        days = "" if row["days"] is None else f", {row['days']} day(s) earlier"
        yield f"Against {row['first_case']}{days}: {changes}."
    rise = row.get("products_percent_from_smallest")
    if rise is not None and rise != row.get(f"{PRODUCTS}{ENDING}"):
        yield f"Against the smallest sum of products so far: {rise:+.0f}%."
    if "new_lesions" in row:
        foci = f", {row['new_foci']} new {'focus' if row['new_foci'] == 1 else 'foci'}" if "new_foci" in row else ""
        yield f"Against {row['previous_case']}: {row['new_lesions']} new lesion(s), {row['gone_lesions']} gone{foci}."
    if row.get("cavity_ml"):
        left = "".join(
            f", {row[name]:.0f}% of the {name[:2].upper()} is left" for name in row if name.endswith("_left")
        )
        yield f"The cavity holds {row['cavity_ml']:.1f} ml{left}."


def _focus_story(change: Change, previous: Compared, now: Compared) -> Entry:
    """A focus before and after, and where to look at it: in this visit, or in the previous one if it is gone."""
    was, numbers = change.numbers
    visit = now[0] if numbers else previous[0]
    focus = visit.mask.foci[(numbers or was)[0] - 1]
    side = visit.mask.lesions[focus.lesion - 1].side
    name = f"Focus {' and '.join(map(str, numbers))}" if numbers else f"Earlier focus {' and '.join(map(str, was))}"
    words = [name, side if side != "both" else None, "target" * change.is_target, status_of(change, previous, now)]
    sizes = [
        " and ".join(f"{a:.1f} × {b:.1f}" for a, b in each) + " mm" if each else "none" for each in change.diameters
    ]
    then, size = sound_sizes(change, previous, now).get("et", (0, 0))
    volumes = f"ET {then:.1f} → {size:.1f} ml" + (f" ({size / then - 1:+.0%})" if then and size else "")
    return {
        "title": ", ".join(filter(None, words)),
        "lines": [" → ".join(sizes), *[volumes] * bool(then or size)],
        "case": visit.case,
        "centre": focus.centre,
    }
