"""A series of DICOM files, in the place where other cases have one file."""

import hashlib
from dataclasses import dataclass, field

from bundles.formats.dicom.files import READ_ERRORS, DicomFile, opened


@dataclass(frozen=True)
class DicomSeries:
    """It prints as its number alone, because its path and its description may hold the patient's name."""

    name: str
    files: tuple[DicomFile, ...] = field(repr=False)
    is_segmentation: bool = False

    def __str__(self) -> str:
        return self.name

    def digest(self) -> str:
        """Of the files' content, whatever they are called."""
        digests = []
        for _, stream in opened(self.files):
            try:
                digests.append(hashlib.file_digest(stream, "sha256").digest() if stream else b"")  # type: ignore[call-overload]
            except READ_ERRORS:  # it is refused when it is read
                digests.append(b"")
        return hashlib.sha256(b"".join(sorted(digests))).hexdigest()
