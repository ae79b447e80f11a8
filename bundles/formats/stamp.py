"""The line in a mask's header that says who wrote it and how it is numbered."""

import re
import zlib
from dataclasses import dataclass

import numpy as np

from bundles.core.sequences import SEQUENCES

VOLUMES_TABLE = "volumes.csv"  # lies beside the masks, and so marks an output folder
MAPS_FOLDER, RECORDS_FOLDER, REPORT_FOLDER, DICOM_FOLDER = "maps", "records", "report_files", "dicom"  # beside it too
MAX_LENGTH = 80  # of a NIfTI description. Only the last word's "-on" can fall beyond it
STUDY_STAMP = f"bundles order={','.join(SEQUENCES)}"  # on a 4D file that we wrote

_FORMAT = re.compile(r"bundles labels=(\w+) crc=([0-9a-f]{8})(?: scan=([0-9a-f]+))?(?: no-(\w+))?( trained)?")


@dataclass(frozen=True)
class Stamp:
    scheme: str
    checksum: int  # of the voxels, to tell a mask that someone has edited since
    scan: str | None = None  # the fingerprint of the scan that was segmented
    trained_on: bool = False
    missing: str | None = None  # the sequence that the scan lacked

    @classmethod
    def parse(cls, description: str) -> "Stamp | None":
        match = _FORMAT.match(description)
        return cls(match[1], int(match[2], 16), match[3], bool(match[5]), match[4]) if match else None

    def __str__(self) -> str:
        extras = {f" scan={self.scan}": self.scan, f" no-{self.missing}": self.missing, " trained-on": self.trained_on}
        return f"bundles labels={self.scheme} crc={self.checksum:08x}{''.join(filter(extras.get, extras))}"[:MAX_LENGTH]


def voxel_checksum(stored: np.ndarray) -> int:
    return zlib.crc32(stored.astype(np.uint8, copy=False).tobytes(order="F"))
