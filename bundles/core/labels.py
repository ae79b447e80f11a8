"""Tissues, the regions that nest them, and the ways that datasets number them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bundles.core.errors import Refusal
from bundles.core.sequences import CONTRAST

BACKGROUND, NECROSIS, OEDEMA, ENHANCING = range(4)
TISSUE_NAMES = {BACKGROUND: "background", NECROSIS: "necrosis", OEDEMA: "edema", ENHANCING: "enhancing"}
# From Okabe and Ito's palette, which readers with colour blindness can tell apart.
TISSUE_COLOURS = {NECROSIS: (213, 94, 0), OEDEMA: (86, 180, 233), ENHANCING: (240, 228, 66)}

REGIONS = {"TC": (NECROSIS, ENHANCING), "WT": (NECROSIS, OEDEMA, ENHANCING), "ET": (ENHANCING,)}
"""In the order of the networks' output channels."""
PAPER_ORDER = ("ET", "TC", "WT")


@dataclass(frozen=True)
class LabelScheme:
    name: str
    tissue_of: Mapping[int, int]  # stored value -> tissue; a tissue is written as its first value

    def allows(self, values: set[int]) -> bool:
        return values <= {0, *self.tissue_of}

    def to_tissues(self, stored: np.ndarray) -> np.ndarray:
        table = np.zeros(256, np.uint8)
        table[list(self.tissue_of)] = list(self.tissue_of.values())
        return table[stored]

    def from_tissues(self, tissues: np.ndarray) -> np.ndarray:
        value_of = {tissue: value for value, tissue in reversed(list(self.tissue_of.items()))} | {BACKGROUND: 0}
        return np.array([value_of[tissue] for tissue in TISSUE_NAMES], np.uint8)[tissues]


SCHEMES = {
    scheme.name: scheme
    for scheme in (
        LabelScheme("brats2021", {1: NECROSIS, 2: OEDEMA, 4: ENHANCING}),
        LabelScheme("brats2023", {1: NECROSIS, 2: OEDEMA, 3: ENHANCING}),
        LabelScheme("brats2024", {1: NECROSIS, 2: OEDEMA, 3: ENHANCING, 4: BACKGROUND}),  # 4: resection cavity
        LabelScheme("brats2024_ped", {1: ENHANCING, 2: NECROSIS, 3: NECROSIS, 4: OEDEMA}),  # 3: cyst
        LabelScheme("msd", {1: OEDEMA, 2: NECROSIS, 3: ENHANCING}),
    )
}
DEFAULT_SCHEME = "brats2023"
ALIASES = {"brats2018": "brats2021", "brats2019": "brats2021", "brats2020": "brats2021"}


def scheme_named(name: object) -> LabelScheme:
    """One of SCHEMES, or values spelled out as in 1=edema,2=enhancing."""
    key = str(name).strip().lower()
    if "=" in key:
        return _spelled_out(key)
    if (scheme := SCHEMES.get(ALIASES.get(key, key))) is None:
        raise Refusal(
            f"{name!r} is not a label scheme. Choose one of {', '.join(SCHEMES)}, or write 1=edema,2=enhancing."
        )
    return scheme


def _spelled_out(text: str) -> LabelScheme:
    tissue_named = {name: tissue for tissue, name in TISSUE_NAMES.items()} | {"oedema": OEDEMA, "cavity": BACKGROUND}
    pairs = [[side.strip() for side in part.partition("=")[::2]] for part in text.split(",")]
    tissue_of = {int(value): tissue_named[name] for value, name in pairs if value.isdecimal() and name in tissue_named}
    if len(tissue_of) < len(pairs) or not all(0 < value < 256 for value in tissue_of):
        raise Refusal(f"{text!r} must give values from 1 to 255, each once, the names {', '.join(tissue_named)}.")
    return LabelScheme(
        ",".join(f"{value}={TISSUE_NAMES[tissue]}" for value, tissue in sorted(tissue_of.items())), tissue_of
    )


def assessable(region: str, missing: str | None) -> bool:
    """Nothing can be said of enhancement without the scan that shows it."""
    return (region, missing) != ("ET", CONTRAST)


def regions_of(tissues: np.ndarray) -> np.ndarray:
    """(X, Y, Z) tissues -> (3, X, Y, Z) booleans."""
    return np.stack([np.logical_or.reduce([tissues == member for member in members]) for members in REGIONS.values()])


def tissues_of(regions: np.ndarray) -> np.ndarray:
    """(3, X, Y, Z) booleans -> (X, Y, Z) tissues. Where regions fail to nest, the innermost wins."""
    region = dict(zip(REGIONS, regions, strict=True))
    tissues = np.zeros_like(regions[0], np.uint8)
    for name, tissue in (("WT", OEDEMA), ("TC", NECROSIS), ("ET", ENHANCING)):
        tissues[region[name]] = tissue
    return tissues
