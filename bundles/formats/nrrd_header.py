"""What ITK does not tell of a NRRD file, or guesses at: its space, its units, and 3D Slicer's segments."""

import re
from collections.abc import Mapping
from itertools import islice, takewhile
from pathlib import Path

import numpy as np

from bundles.core.errors import Refusal
from bundles.formats.image_file import no_orientation

MOST_LINES = 20_000
# ITK turns these into LPS, and would leave any other space as it is.
KNOWN_SPACES = ("lps", "ras", "las", "left-posterior-superior", "right-anterior-superior", "left-anterior-superior")
MILLIMETRES_PER_UNIT = {"": 1.0, "mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 0.001, "microns": 0.001}

Fields = Mapping[str, str]


def read_fields(path: Path) -> Fields:
    with path.open("rb") as file:
        lines = takewhile(bytes.strip, islice(iter(lambda: file.readline(2**16), b""), MOST_LINES))
        matches = (re.fullmatch(r"([^:#]+):=?(.*)", line.decode(errors="replace").strip()) for line in lines)
        return {match[1].strip(): match[2].strip() for match in matches if match}


def millimetres_per_unit(fields: Fields) -> float:
    """Refuses a file whose place in the patient would have to be guessed."""
    is_itks_4d = fields.get("space dimension") == "4"  # which is LPS, and cannot say so
    if "space directions" not in fields or not (is_itks_4d or "space" in fields):
        raise no_orientation()
    if not is_itks_4d and fields["space"].lower() not in KNOWN_SPACES:
        raise Refusal("its space is none of LPS, RAS and LAS, so it cannot be placed. Save it in one of those.")
    units = set(re.findall(r'"([^"]*)"', fields.get("space units", "").lower())[:3]) or {""}
    if len(units) > 1 or not units <= MILLIMETRES_PER_UNIT.keys():
        raise Refusal("its space units are not one known unit of length. Save it in millimetres.")
    return MILLIMETRES_PER_UNIT[units.pop()]


def with_segments(data: np.ndarray, fields: Fields) -> tuple[np.ndarray, dict[int, tuple[str, ...]]]:
    """(X, Y, Z, layer) -> one layer, and the name of each value. Where segments overlap, the smaller wins."""
    count = sum(bool(re.fullmatch(r"Segment\d+_Name", name)) for name in fields)
    if not count:
        return data, {}
    masks: dict[int, np.ndarray] = {}
    names = {}
    for number in range(count):
        # Before Slicer 4.11, each segment had a layer of its own.
        layer, value = (
            int(fields.get(f"Segment{number}_{name}", default))
            for name, default in (("Layer", number), ("LabelValue", 1))
        )
        own = value if value not in masks else max(masks) + 1
        masks[own] = data[..., min(layer, data.shape[3] - 1)] == value
        names[own] = (fields.get(f"Segment{number}_Name", ""),)
    if data.shape[3] > 1:
        data = np.zeros((*data.shape[:3], 1), np.uint16)
        for value in sorted(masks, key=lambda value: -np.count_nonzero(masks[value])):
            data[masks[value], 0] = value
    return data, {value: name for value, name in names.items() if masks[value].any()}
