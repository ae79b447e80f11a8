"""What the report says of each visit of a patient who has several."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from bundles.results.changes import change_rows, lesion_change_rows, title_of
from bundles.results.records import Record
from bundles.results.visits import patients_with_visits

ENDING = "_percent_from_first"


def visit_entries(records: Sequence[Record]) -> dict[str, dict[str, Any]]:
    """By case. Visits that are registered to each other share a `frame`, the world space of the first of them."""
    entries: dict[str, dict[str, Any]] = defaultdict(lambda: {"statuses": {}})
    for patient, (visits, is_ordered) in enumerate(patients_with_visits(records)):
        frame, to_frame = 0, np.eye(4)
        for place, visit in enumerate(visits if is_ordered else ()):
            if place and (link := visit.link_from(visits[place - 1])) and link.matrix:
                to_frame = to_frame @ np.linalg.inv(link.matrix)
            else:
                frame, to_frame = place, np.eye(4)
            facts = {"patient": patient, "number": place + 1, "days": visit.days}
            entries[visit.case]["visit"] = facts | {"frame": frame, "toFrame": to_frame.round(5).tolist()}
    for row in change_rows(records):
        entries[row["case"]]["change"] = _in_words(row)
    for row in lesion_change_rows(records):
        entries[row["case"]]["statuses"] |= dict.fromkeys(row["lesion"].split(), row["status"])
    return entries


def _in_words(row: dict[str, Any]) -> str:
    percents = {title_of(name.removesuffix(ENDING)): value for name, value in row.items() if name.endswith(ENDING)}
    changes = ", ".join(f"{title} {percent:+.0f}%" for title, percent in percents.items() if percent is not None)
    sentences = [changes and f"Since the first visit: {changes}", *row["notes"].split("; ")]
    if "new_lesions" in row:
        sentences.insert(1, f"Since the one before: {row['new_lesions']} new lesion(s), {row['gone_lesions']} gone")
    return " ".join(f"{text[0].upper()}{text[1:]}." for text in sentences if text)
