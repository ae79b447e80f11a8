"""Reads a label map, and settles from evidence how it is numbered."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bundles.core.errors import Refusal, about
from bundles.core.grid import Grid, Volume, bounding_box
from bundles.core.labels import DEFAULT_SCHEME, ENHANCING, SCHEMES, LabelScheme, scheme_named
from bundles.finding.case import Case
from bundles.finding.declarations import scheme_of_segments
from bundles.formats.images import read_image
from bundles.formats.stamp import Stamp, voxel_checksum

ROUNDING_TOLERANCE = 0.01  # labels saved as scaled integers come back as 3.9999


@dataclass(frozen=True, eq=False)
class LabelMap:
    tumour: Volume  # tissues, cropped to the labelled voxels
    grid: Grid
    scheme: LabelScheme
    evidence: str
    stamp: Stamp | None
    warnings: tuple[str, ...]
    stored: Volume  # the file's own values, cropped alike
    is_certain: bool  # we wrote its numbering ourselves

    @property
    def whole(self) -> Volume:
        """The tissues on the whole of the file's grid."""
        return Volume(self.tumour.on(self.grid), self.grid)

    @property
    def is_binary(self) -> bool:
        """It holds only the value 1, and only convention makes that necrosis or edema. Such a mask is an outline."""
        is_assumed = not self.is_certain and self.scheme.name in SCHEMES and self.scheme.tissue_of.get(1) != ENHANCING
        return bool(is_assumed and self.stored.data.size and self.stored.data.max() == 1)

    @property
    def numbering(self) -> str:
        return f"{self.scheme.name} ({self.evidence})"


class OnlyAnOutline(Refusal):
    """A binary mask whose meaning nothing states. The case can be segmented, but not trained on or scored."""


def read_label_map(
    case: Case, scheme: str | None, is_prediction: bool = False, fallback: str | None = None, setting: str = ""
) -> LabelMap:
    """`scheme` is the user's word for this kind of file. A prediction that nothing else numbers takes `fallback`."""
    setting = setting or ("prediction_labels" if is_prediction else "labels")
    if case.label_problem:
        raise Refusal(case.label_problem)
    if case.label is None:
        raise Refusal(f"it has no label map. Add one named {case.id}_seg.nii.gz, or leave the case out.")
    image = read_image(case.label)
    with about(case.label):
        if image.data.shape[3] != 1:
            raise Refusal(f"it has {image.data.shape[3]} channels. Save it as one label map with a value per tissue.")
        labelled = Volume(image.data[..., 0], image.grid)[bounding_box(image.data[..., 0] != 0)]
        values = _whole_values(labelled.data)
        stamp = Stamp.parse(image.description)
        is_certain = bool(stamp and stamp.checksum == voxel_checksum(np.nan_to_num(image.data)))
        named = scheme_of_segments(image.segments) if image.segments else None
        evidences = [
            (named, "by the file's own names"),
            (stamp and is_certain and stamp.scheme, "by the header's stamp"),
            (scheme, f"by --{setting}"),
            (stamp and stamp.scheme, "by the stamp in its header, which is older than its last edit"),
            (case.declared_scheme, "by the dataset's declaration"),
            (fallback, "by --labels"),
            # Another tool keeps the id and numbers as it likes. So does an editor, for segments named otherwise.
            (not is_prediction and not image.segments and _edition(case, values), "by the names and values"),
            (not values and DEFAULT_SCHEME, "as it is empty"),
        ]
        given, evidence = next(((given, why) for given, why in evidences if given), (None, ""))
        if not given:
            kind = OnlyAnOutline if len(values) == 1 and not is_prediction else Refusal
            raise kind(
                f"it holds {_listed(values)}, and nothing says which tissue each value is. {_remedy(values, setting)}"
            )
        found = given if isinstance(given, LabelScheme) else scheme_named(given)
        if not found.allows(values):
            raise Refusal(
                f"it holds {_listed(values)}, but {found.name} ({evidence}) has only "
                f"{_listed(set(found.tissue_of))}. {_remedy(values, setting)}"
            )
    stored = Volume(np.rint(labelled.data).astype(np.uint8), labelled.grid)
    tumour = Volume(found.to_tissues(stored.data), stored.grid)
    warnings = tuple(f"{case.label.name}: {warning}" for warning in image.warnings)
    return LabelMap(tumour, image.grid, found, evidence, stamp, warnings, stored, is_certain)


def _whole_values(data: np.ndarray) -> set[int]:
    values = np.unique(data).astype(np.float64)
    if not (np.isfinite(values).all() and (np.abs(values - np.rint(values)) <= ROUNDING_TOLERANCE).all()):
        raise Refusal("it holds values that are not whole numbers. Resample labels by nearest neighbour.")
    return {round(value) for value in values} - {0}


def _edition(case: Case, values: set[int]) -> str | None:
    # Converting to nnU-Net's or Decathlon's layout keeps the ids, and may renumber the labels as 1, 2, 3.
    if isinstance(case.label, Path) and case.label.parent.name in ("labelsTr", "labelsTs") and 4 not in values:
        return None
    case_id, scans = case.id, [source for source, _ in case.sources]
    if challenge := re.match(r"brats-(gli|ssa|men|met|ped)-\d+(?:-(\d+))?", case_id, re.IGNORECASE):
        cohort, timepoint = challenge[1].lower(), int(challenge[2] or 0)
        if cohort == "ped":  # 2023 and 2024 share names and give 1, 2 and 3 other meanings
            return "brats2024_ped" if 4 in values else None
        after_surgery = cohort in ("gli", "met") and 4 in values and (3 in values or timepoint >= 100)
        return "brats2024" if after_surgery else "brats2023"
    if re.match(r"brats(18|19|20|21|2018|2019|2020|2021)_", case_id, re.IGNORECASE):
        return "brats2021"
    # Other people's data under BraTS's old file names: only the value 4 shows that the numbering came too.
    return "brats2021" if 4 in values and any("_t1ce." in path.name.lower() for path in scans) else None


def _remedy(values: set[int], setting: str) -> str:
    fitting = [scheme.name for scheme in SCHEMES.values() if scheme.allows(values)]
    if len(values) == 1:
        return f"If it is one tissue, name that, as in --{setting} {min(values)}=enhancing."
    if not fitting:
        return f"No known scheme has these values. Spell them out, as in --{setting} 1=edema,2=enhancing."
    return f"Name its scheme with --{setting}. These fit: {', '.join(fitting)}."


def _listed(values: set[int]) -> str:
    return ", ".join(map(str, sorted(values)[:8])) + (", …" if len(values) > 8 else "")
