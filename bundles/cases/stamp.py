"""The line in a mask's header that says who wrote it and how it is numbered."""

import re
import zlib
from dataclasses import dataclass

import numpy as np

VOLUMES_TABLE = "volumes.csv"  # lies beside the masks, and so marks an output folder

_FORMAT = re.compile(r"bundles labels=(\w+) crc=([0-9a-f]{8})(?: scan=([0-9a-f]+))?( trained-on)?")


@dataclass(frozen=True)
class Stamp:
    scheme: str
    checksum: int  # of the voxels, to tell a mask that someone has edited since
    scan: str | None = None  # the fingerprint of the scan that was segmented
    trained_on: bool = False

    @classmethod
    def parse(cls, description: str) -> "Stamp | None":
        match = _FORMAT.match(description)
        return cls(match[1], int(match[2], 16), match[3], bool(match[4])) if match else None

    def __str__(self) -> str:
        extras = (f" scan={self.scan}" if self.scan else "") + (" trained-on" if self.trained_on else "")
        return f"bundles labels={self.scheme} crc={self.checksum:08x}{extras}"


def voxel_checksum(stored: np.ndarray) -> int:
    return zlib.crc32(stored.tobytes(order="F"))
