"""Takes out of a message the folders above the user's own, whose names may be patients' or record numbers."""

import os
from pathlib import Path

from bundles.finding.case import Case


def shareable(text: str, case: Case) -> str:
    """Paths inside the dataset become relative to it. Any other keeps only its last name."""
    places = {*case.places, *(file.parent for file in case.files)}
    for place in sorted(places | {case.root or Path()} - {Path()}, key=lambda place: -len(str(place))):
        if len(place.parts) > 1:
            inside = place.relative_to(case.root).parts if case.root and place.is_relative_to(case.root) else ()
            text = text.replace(f"{place}{os.sep}", "".join(f"{part}/" for part in inside))
            text = text.replace(str(place), "/".join(inside) or "its folder")
    return text
