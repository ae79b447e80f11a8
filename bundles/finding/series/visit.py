"""One patient's DICOM series of one day."""

from dataclasses import dataclass
from pathlib import Path

from bundles.core.protocol import Person
from bundles.finding.series.choice import Series
from bundles.formats.dicom.series import DicomSeries


@dataclass(frozen=True)
class Visit:
    id: str
    patient: str
    person: Person
    date: str
    folder: Path  # or the zip
    series: list[Series]
    segmentations: list[DicomSeries]
