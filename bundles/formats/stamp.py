"""The line in a mask's header that says who wrote it and how it is numbered."""

import re
import zlib
from dataclasses import dataclass

import numpy as np

from bundles.core.errors import Refusal
from bundles.core.labels import NAMED_SCHEMES, scheme_named
from bundles.core.regions import REGIONS, Regions

VOLUMES_TABLE = "volumes.csv"  # lies beside the masks, and so marks an output folder
MAPS_FOLDER, RECORDS_FOLDER, REPORT_FOLDER, DICOM_FOLDER = "maps", "records", "report_files", "dicom"  # beside it too

# A numbering of the user's own is spelled out at the end. An editor may cut the line short, and it then says nothing.
OWN = "own"
_FORMAT = re.compile(
    r"bundles labels=(\w+) crc=([0-9a-f]{8})(?: scan=([0-9a-f]+))?(?: no-(\w+))?( trained\S*)?(?: \((\S+) (\S+)\))?"
)


@dataclass(frozen=True)
class Stamp:
    scheme: str
    checksum: int  # of the voxels, to tell a mask that someone has edited since
    scan: str | None = None  # the fingerprint of the scan that was segmented
    trained_on: bool = False
    missing: str | None = None  # the sequence that the scan lacked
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
        return cls(scheme.name, int(match[2], 16), match[3], bool(match[5]), match[4], regions)

    def __str__(self) -> str:
        is_named = self.scheme in NAMED_SCHEMES and NAMED_SCHEMES[self.scheme].told(REGIONS) == self.regions
        extras = {f" scan={self.scan}": self.scan, f" no-{self.missing}": self.missing, " trained-on": self.trained_on}
        extras[f" ({self.scheme} {self.regions.in_table_order})"] = not is_named
        head = f"bundles labels={self.scheme if is_named else OWN} crc={self.checksum:08x}"
        return head + "".join(filter(extras.get, extras))


def study_stamp(sequences: tuple[str, ...]) -> str:
    """On a 4D file that we wrote."""
    return f"bundles order={','.join(sequences)}"


def stamped_order(description: str) -> tuple[str, ...] | None:
    return tuple(match[1].split(",")) if (match := re.fullmatch(r"bundles order=([\w,]+)", description)) else None


def voxel_checksum(stored: np.ndarray) -> int:
    return zlib.crc32(stored.astype(np.uint8, copy=False).tobytes(order="F"))
