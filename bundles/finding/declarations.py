"""What a Decathlon or nnU-Net dataset.json says about sequence order and label values."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bundles.core.errors import Refusal, about
from bundles.core.labels import LabelScheme
from bundles.core.tissues import BACKGROUND, CAVITY, ENHANCING, KNOWN, NECROSIS, OEDEMA, Tissues
from bundles.finding.names import order_among
from bundles.finding.wanted import Wanted
from bundles.formats.files import read_json

DECLARATION_FILE = "dataset.json"

# The first that matches a label's name wins, so "non-enhancing" comes before "enhancing".
TISSUE_WORDS = (
    (r"background|^empty$", BACKGROUND),
    (r"cavity|resection|^rc$", CAVITY),
    (r"edema|flair|^(ed|snfh)$", OEDEMA),
    (r"necro|(non|not|un)[\s_-]*enhanc|cyst|^(ncr|net|netc|cc)$|^ncr\W", NECROSIS),
    (r"enhanc|^et$", ENHANCING),
)
# nnU-Net may list regions instead, outermost first here. Each gives a tissue to the values it holds.
REGION_WORDS = ((r"whole|^wt$", OEDEMA), (r"core|^tc$", NECROSIS), (r"^enhanc|^et$", ENHANCING))
CAVITY_REGION = r"cavity|^rc$"
SEGMENT_WORDS = (*TISSUE_WORDS, (r"whole|^wt$", "whole_tumour"), (r"core|^tc$", "tumour_core"))


@dataclass(frozen=True)
class Declaration:
    """An absent dataset.json is the empty declaration."""

    path: Path | None = None
    content: Any = None

    @classmethod
    def read(cls, path: Path) -> "Declaration":
        try:
            content = read_json(path)
        except ValueError as error:
            raise Refusal(f"{path} is not valid JSON ({error}). Correct it.") from None
        return cls(path, content)

    @classmethod
    def beside(cls, folder: Path) -> "Declaration":
        """The dataset.json in `folder`, or in its parent as for imagesTr/."""
        paths = (place / DECLARATION_FILE for place in (folder, folder.parent))
        return next((cls.read(path) for path in paths if path.is_file()), cls())

    def _entry(self, *keys: str) -> Any:
        content = self.content if isinstance(self.content, dict) else {}
        return next((content[key] for key in keys if content.get(key)), None)

    def order(self, wanted: Wanted) -> tuple[str, ...]:
        """The order of a 4D or numbered file's sequences, from this declaration or from the user."""
        given = wanted.order
        try:
            declared = self._declared_order(wanted.sequences)
        except Refusal as refusal:
            if not given:
                raise Refusal(f"{refusal} Correct it, or give --sequence_order.") from None
            declared = None
        if declared and given and declared != given:
            raise Refusal(f"--sequence_order is {','.join(given)}, but {self.path} says {','.join(declared)}. Fix one.")
        if not (order := declared or given):
            example = f"--sequence_order {','.join(wanted.sequences)}"
            raise Refusal(f"nothing says which sequence is which. Give their order, as in {example}.")
        return order

    def _declared_order(self, sequences: Sequence[str]) -> tuple[str, ...] | None:
        names = self._entry("channel_names", "modality")
        if isinstance(names, dict):
            numbered = {str(key).strip().lstrip("0") or "0": name for key, name in names.items()}
            names = [numbered.get(str(index), "?") for index in range(len(names))]
        with about(self.path):
            return order_among(names, sequences) if isinstance(names, list) else None

    def scheme(self, of_predictions: bool = False) -> LabelScheme | None:
        """None unless every label's meaning is plain. The user is then asked, as for any other dataset."""
        labels = self._entry("labels")
        if not isinstance(labels, dict):
            return None
        try:
            values_of = [_name_and_values(key, value) for key, value in labels.items()]
        except (TypeError, ValueError, OverflowError):
            return None
        is_regions = any(len(values) > 1 for _, values in values_of)
        tissue_of = _from_regions(values_of) if is_regions else _from_tissues(values_of)
        if of_predictions and is_regions and (order := self._entry("regions_class_order")):
            tissue_of = _as_painted([name for name, values in values_of if values != [0] and name != "ignore"], order)
        if not tissue_of or not all(0 < value < 256 for value in tissue_of):
            return None
        return LabelScheme.of("dataset.json", tissue_of)


def scheme_of_segments(segments: Mapping[int, Sequence[str]], own: Tissues = frozenset()) -> LabelScheme | None:
    """From what a file calls each of its values. Nested regions must have been painted with the innermost on top."""
    tissue_of = {value: _segments_tissue(names, own) for value, names in segments.items()}
    if not all(tissue_of.values()) or max(tissue_of) > 255:
        return None
    try:
        return LabelScheme.of("named segments", tissue_of)
    except Refusal:
        return None


def _segments_tissue(names: Sequence[str], own: Tissues) -> str:
    """A name of the user's own tissues, or several joined by +, stands as it is."""
    plain = [name.strip().lower() for name in names]
    for name in (re.sub(r"[\s-]+", "_", name) for name in plain):
        if set(name.split("+")) <= own | ({*KNOWN} if "+" in name else set()):
            return name
    return next((tissue for name in plain for pattern, tissue in SEGMENT_WORDS if re.search(pattern, name)), "")


def _name_and_values(key: str, value: Any) -> tuple[str, list[int]]:
    """Decathlon writes {"1": "edema"}, and nnU-Net {"edema": 1}."""
    name, values = (value, key) if key.strip().isdigit() else (key, value)
    return str(name).strip().lower(), [int(item) for item in (values if isinstance(values, list) else [values])]


def _as_painted(regions: list[str], order: Any) -> dict[int, str] | None:
    """nnU-Net paints its predicted regions one over another, with values that need not be those of its labels."""
    words = ((CAVITY_REGION, CAVITY), *REGION_WORDS)
    tissues = [next((tissue for pattern, tissue in words if re.search(pattern, name)), None) for name in regions]
    is_nested = [tissue for tissue in tissues if tissue != CAVITY] == [tissue for _, tissue in REGION_WORDS]
    if not (
        is_nested
        and isinstance(order, list)
        and len(order) == len(regions)
        and all(type(each) is int for each in order)
    ):
        return None
    return {value: tissue for value, tissue in zip(order, tissues, strict=True) if tissue is not None}


def _from_tissues(values_of: list[tuple[str, list[int]]]) -> dict[int, str] | None:
    tissue_of: dict[int, str] = {}
    for name, values in values_of:
        tissue = next((tissue for words, tissue in TISSUE_WORDS if re.search(words, name)), None)
        if values != [0]:
            if tissue is None:
                return None
            tissue_of |= dict.fromkeys(values, tissue)
    return tissue_of


def _from_regions(values_of: list[tuple[str, list[int]]]) -> dict[int, str] | None:
    tissue_of = {value: CAVITY for name, values in values_of if re.search(CAVITY_REGION, name) for value in values}
    cavities = set(tissue_of)
    for words, tissue in REGION_WORDS:
        matching = [values for name, values in values_of if re.search(words, name) and not name.startswith("non")]
        if len(matching) != 1:
            return None
        tissue_of |= dict.fromkeys(set(matching[0]) - cavities, tissue)
    return tissue_of
