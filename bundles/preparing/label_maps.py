"""Reads a label map, and settles from evidence how it is numbered."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bundles.core.errors import Refusal, about
from bundles.core.grid import Grid, Volume, bounding_box
from bundles.core.labels import SCHEMES, LabelScheme, scheme_named
from bundles.finding.case import Case
from bundles.finding.declarations import scheme_of_segments
from bundles.formats.images import Source, read_image
from bundles.formats.stamp import Stamp

ROUNDING_TOLERANCE = 0.01  # labels saved as scaled integers come back as 3.9999


@dataclass(frozen=True, eq=False)
class LabelMap:
    tumour: Volume  # tissues, cropped to the labelled voxels
    grid: Grid
    scheme: LabelScheme
    evidence: str
    stamp: Stamp | None
    warnings: tuple[str, ...]

    @property
    def whole(self) -> Volume:
        """The tissues on the whole of the file's grid."""
        return Volume(self.tumour.on(self.grid), self.grid)

    @property
    def numbering(self) -> str:
        return f"{self.scheme.name} ({self.evidence})"


def read_label_map(case: Case, scheme: str | None, given_by: str = "labels", setting: str = "labels") -> LabelMap:
    """`scheme` is what the user declared with the option `given_by`. A refusal recommends the option `setting`."""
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
        if named := image.segments and scheme_of_segments(image.segments):
            found, evidence = named, "by the file's own names"
        else:
            found, evidence = _settle(case, values, stamp, scheme, given_by, setting)
        if not found.allows(values):
            raise Refusal(
                f"it holds {_listed(values)}, but {found.name} ({evidence}) has only "
                f"{_listed(set(found.tissue_of))}. {_remedy(values, setting)}"
            )
    tumour = Volume(found.to_tissues(np.rint(labelled.data).astype(np.uint8)), labelled.grid)
    warnings = tuple(f"{case.label.name}: {warning}" for warning in image.warnings)
    return LabelMap(tumour, image.grid, found, evidence, stamp, warnings)


def _whole_values(data: np.ndarray) -> set[int]:
    values = np.unique(data).astype(np.float64)
    if not (np.isfinite(values).all() and (np.abs(values - np.rint(values)) <= ROUNDING_TOLERANCE).all()):
        raise Refusal("it holds values that are not whole numbers. Resample labels by nearest neighbour.")
    return {round(value) for value in values} - {0}


def _settle(
    case: Case, values: set[int], stamp: Stamp | None, scheme: str | None, given_by: str, setting: str
) -> tuple[LabelScheme, str]:
    if stamp:
        return scheme_named(stamp.scheme), "by the header's stamp"
    if scheme:
        return scheme_named(scheme), f"by --{given_by}"
    if case.declared_scheme:
        return case.declared_scheme, "by the dataset's declaration"
    # Converting to nnU-Net's or Decathlon's layout keeps the ids, and may renumber the labels as 1, 2, 3.
    converted = isinstance(case.label, Path) and case.label.parent.name in ("labelsTr", "labelsTs") and 4 not in values
    if not converted and (edition := _edition(case.id, [path for path, _ in case.sources], values)):
        return SCHEMES[edition], "by the names and values"
    if not values:
        return SCHEMES["brats2023"], "as it is empty"
    raise Refusal(
        f"it holds {_listed(values)}, and nothing says which tissue each value is. {_remedy(values, setting)}"
    )


def _edition(case_id: str, scans: list[Source], values: set[int]) -> str | None:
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
    if not fitting:
        return "No known scheme has these values, so correct the file."
    return f"Name its scheme with --{setting}. These fit: {', '.join(fitting)}."


def _listed(values: set[int]) -> str:
    return ", ".join(map(str, sorted(values)[:8])) + (", …" if len(values) > 8 else "")
