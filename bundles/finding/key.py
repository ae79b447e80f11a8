"""The key from DICOM cases' ids to their patients. It is also a table of cases, to edit and give as the dataset."""

from collections.abc import Sequence
from pathlib import Path

from bundles.core.errors import Refusal
from bundles.finding.case import Case
from bundles.formats.tables import write_table

KEY_COLUMNS = ("case", "patient", "record_number", "patient_name", "date", "dicom")


def key_rows(cases: Sequence[Case]) -> list[dict[str, str]]:
    return [
        {"case": case.id, "patient": case.patient, "record_number": origin.record_number, "patient_name": origin.name}
        | {"date": origin.date, "dicom": str(origin.folder), **dict.fromkeys(case.wanted, ""), **dict(origin.series)}
        for case in cases
        if (origin := case.origin)
    ]


def write_key(path: Path, cases: Sequence[Case]) -> None:
    """Only its owner may read it. One that exists may hold the user's choices, and is not replaced."""
    if path.exists():
        raise Refusal(f"{path} exists. Choose another name for the key.")
    sequences = dict.fromkeys(name for case in cases for name in case.wanted if case.origin)
    write_table(path, (*KEY_COLUMNS, *sequences), key_rows(cases), is_private=True)
