"""The key from DICOM cases' ids to their patients. It is also a table of cases, to edit and give as the dataset."""

from collections.abc import Sequence
from pathlib import Path

from bundles.core.errors import Refusal
from bundles.core.sequences import SEQUENCES
from bundles.finding.case import Case
from bundles.formats.tables import write_table

KEY_COLUMNS = ("case", "patient", "record_number", "patient_name", "date", "dicom", *SEQUENCES)


def key_rows(cases: Sequence[Case]) -> list[dict[str, str]]:
    return [
        {"case": case.id, "patient": case.patient, "record_number": origin.record_number, "patient_name": origin.name}
        | {"date": origin.date, "dicom": str(origin.folder), **dict.fromkeys(SEQUENCES, ""), **dict(origin.series)}
        for case in cases
        if (origin := case.origin)
    ]


def write_key(path: Path, cases: Sequence[Case]) -> None:
    """Only its owner may read it. One that exists may hold the user's choices, and is not replaced."""
    if path.exists():
        raise Refusal(f"{path} exists. Choose another name for the key.")
    write_table(path, KEY_COLUMNS, key_rows(cases), is_private=True)
