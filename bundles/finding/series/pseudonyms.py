"""Ids for DICOM cases. They depend on the patient and the visit alone, so they stay when more visits arrive."""

import hashlib
from datetime import date
from functools import cache

from bundles.core.protocol import Person

ROUNDS = 20_000  # so that trying every record number is slow
FIRST_DAY = date(1950, 1, 1)


@cache
def _secret(person: Person) -> bytes:
    identity = "\0".join([person.record_number or person.name, person.birth_date])
    return hashlib.pbkdf2_hmac("sha256", identity.encode(errors="replace"), b"swin-brats-bundles", ROUNDS)


def patient_id(person: Person) -> str:
    return f"p{_secret(person)[:6].hex()}"


def visit_id(person: Person, day: date | None, study: str | None) -> str:
    """Days are counted from a start that differs for each patient: intervals are true, and dates are hidden.

    `study` is given where the day does not tell visits apart.
    """
    start = 20_000 + int.from_bytes(_secret(person)[6:10]) % 20_000
    parts = [patient_id(person)]
    if day:
        parts.append(f"d{max(0, start + (day - FIRST_DAY).days):05d}")
    if study is not None:
        parts.append(f"s{hashlib.sha256(study.encode(errors='replace')).hexdigest()[:6]}")
    return "_".join(parts)
