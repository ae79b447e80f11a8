"""The line in a mask's header that says who wrote it and how it is numbered."""

import re
import zlib
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from bundles.core.errors import Refusal
from bundles.core.sequences import Missing
from bundles.labels.regions import REGIONS, Regions
from bundles.labels.schemes import NAMED_SCHEMES, scheme_named

PRODUCT = "Swin BraTS bundles"
VOLUMES_TABLE = "volumes.csv"  # lies beside the masks, and so marks an output folder
MAPS_FOLDER, RECORDS_FOLDER, REPORT_FOLDER, DICOM_FOLDER = "maps", "records", "report_files", "dicom"  # beside it too
MNI_FOLDER, PREPARED_FOLDER = "mni", "prepared"

# A numbering of the user's own is spelled out at the end. An editor may cut the line short, and it then says nothing.
OWN = "own"
_FORMAT = re.compile(
    r"bundles labels=(\w+) crc=([0-9a-f]{8})(?: scan=([0-9a-f]+))?(?: no-([\w+]+))?( t\S*)?(?: \((\S+) (\S+)\))?"
)


@dataclass(frozen=True)
class Stamp:
    scheme: str
    checksum: int  # of the voxels, to tell a mask that someone has edited since
    scan: str | None = None  # the fingerprint of the scan that was segmented
    trained_on: bool = False
    missing: Missing = ()
    regions: Regions = REGIONS  # what the mask shows

    @classmethod
    def parse(cls, description: str) -> "Stamp | None":
        if not (match := _FORMAT.match(description)):
            return None
        try:
            scheme = scheme_named(match[6] or match[1])
            regions = Regions.named(match[7]) if match[7] else scheme.told(REGIONS)
        except Refusal:
            return None
        missing = tuple(match[4].split("+")) if match[4] else ()
        return cls(scheme.name, int(match[2], 16), match[3], bool(match[5]), missing, regions)

    def __str__(self) -> str:
        is_named = self.scheme in NAMED_SCHEMES and NAMED_SCHEMES[self.scheme].told(REGIONS) == self.regions
        extras = {
            f" scan={self.scan}": self.scan,
            f" no-{'+'.join(self.missing)}": self.missing,
            " trained-on": self.trained_on,
        }
        extras[f" ({self.scheme} {self.regions.in_table_order})"] = not is_named
        head = f"bundles labels={self.scheme if is_named else OWN} crc={self.checksum:08x}"
        return head + "".join(filter(extras.get, extras))


def study_stamp(sequences: tuple[str, ...], slice_mm: Collection[float]) -> str:
    """The stamp of a 4D file that we wrote."""
    return f"bundles order={','.join(sequences)}{_slices(slice_mm)}"


def sequence_stamp(slice_mm: float) -> str:
    """The stamp of a sequence that we wrote."""
    return f"bundles{said}" if (said := _slices([slice_mm])) else ""


def _slices(slice_mm: Collection[float]) -> str:
    """Says how thick the slices were, where a grid of 1 mm would hide it."""
    return f" slices={','.join(f'{each:.3g}' for each in slice_mm)}" if round(max(slice_mm), 2) > 1 else ""


def stamped_order(description: str) -> tuple[str, ...] | None:
    return tuple(match[1].split(",")) if (match := re.match(r"bundles order=([\w,]+)", description)) else None


def stamped_slice_mm(description: str, volume: int) -> float:
    """The thickness that one of a file's volumes was scanned with, or 0 if its stamp does not say."""
    match = re.fullmatch(r"bundles (?:\S+ )?slices=(\d+\.?\d*(?:,\d+\.?\d*)*)", description)
    listed = match[1].split(",") if match else []
    return float(listed[volume]) if volume < len(listed) else 0.0


def voxel_checksum(stored: np.ndarray) -> int:
    return zlib.crc32(stored.astype(np.uint8, copy=False).tobytes(order="F"))
