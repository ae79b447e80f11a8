"""Brings output folders of earlier formats up to date. Formats 1 and 2 had no records, and format 3 no foci."""

import math
import re
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from bundles.core.errors import Refusal
from bundles.core.notices import Kind
from bundles.finding.patients import patient_in_id, possible_patient_in_id
from bundles.formats.files import digest_of, file_digest, read_json
from bundles.formats.stamp import DICOM_FOLDER, RECORDS_FOLDER, REPORT_FOLDER, VOLUMES_TABLE
from bundles.formats.tables import check_replaceable, read_saved_table, read_table, unescaped
from bundles.results.mask_files import examined, measured, read_mask, resolution_without_scans
from bundles.results.provenance import Method
from bundles.results.records import COPIED_FROM, RECORD_VERSION, MaskFacts, Record, read_record, write_record
from bundles.results.tables import REFUSED_TABLE, check_tables
from bundles.scoring.metrics import METRICS
from bundles.scoring.sheet import SCORE_COLUMNS, SCORES_TABLE, CaseScores

FORMAT_1_COLUMNS = ("case", "tc_ml", "wt_ml", "et_ml", "lesions", "warnings")
KINDS_BY_WORDS = {
    "missing, so": Kind.NOT_ASSESSABLE,
    "is missing$": Kind.MISSING_SEQUENCE,
    "may be swapped": Kind.SWAPPED,
    "no more contrast than": Kind.MAY_LACK_AGENT,
    "mm off the|agrees poorly with": Kind.OUT_OF_LINE,
    "slices are thick": Kind.THICK_SLICES,
    "covers only|cover only part": Kind.PARTIAL_SCAN,
    "ends inside the tumour": Kind.ENDS_IN_TUMOUR,
    "which is unusual": Kind.UNUSUAL_BRAIN,
    "outside the brain mask": Kind.LABEL_OUTSIDE,
    "unsure parts": Kind.SPECKS,
    "sform disagree": Kind.HEADER,
    "seen in training": Kind.SEEN_IN_TRAINING,
    "has been edited": Kind.EDITED,
    "without its record": Kind.NO_RECORD,
    "reference is not shown": Kind.BAD_REFERENCE,
    "as its label map": Kind.MISNAMED_LABEL,
    "Grad-CAM map is empty": Kind.EMPTY_MAP,
    "no DICOM SEG": Kind.NO_SEG,
    "altered for a test|noise of sigma": Kind.ALTERED,
    "no scans have this case's name": Kind.NO_SCANS,
}
"""The warnings of formats 1 to 3, which stored their text alone."""
DESCRIPTION = re.compile(r"(?<=\d) \(.*\)(?=, (?:as|by) )")  # of a chosen series, which may name the patient
CHOICE = re.compile(r"(\w+) is (.+?), (?:as|by) ")  # a sequence, and the series that was taken for it
UNKNOWN_NUMBERING = "an earlier version did"


def migrate_folder(folder: Path) -> None:
    _make_records(folder)
    for path in (folder / RECORDS_FOLDER).glob("[!.]*.json"):
        _upgrade_record(folder, path)


def _upgrade_record(folder: Path, path: Path) -> None:
    """Measures its foci, parts visits that only an id's ending had joined, and notes what a verdict was given on."""
    record, stored = read_record(path), read_json(path)
    if stored["format_version"] == RECORD_VERSION:
        return
    former = {}
    if (mask := record.mask) and mask.measured:
        with suppress(Refusal):  # a mask that was deleted or spoilt since is dealt with like any other
            label = read_mask(file := folder / f"{record.case}.nii.gz", mask.origin)
            resolution = resolution_without_scans(label.grid, mask.origin.missing, stored["mask"]["slice_mm"])
            mask = replace(measured(mask, label.tumour), resolution=resolution)
            if file_digest(file) == mask.sha256 or (label.is_certain and not mask.edited):
                former[mask.sha256[:16]] = mask.voxels
                mask = replace(mask, written_voxels=mask.voxels if label.is_certain else "")
            else:  # edited since its record was written, which the folder then notices
                mask = replace(mask, voxels="")
        if mask.patient in (None, digest_of(possible_patient_in_id(record.case))):
            mask = replace(mask, patient=digest_of(patient_in_id(record.case)))
        else:
            mask = replace(mask, paired_by="their folder, table or headers")
        notes = [DESCRIPTION.sub("", note) for note in mask.notes]
        sources = {match[1]: match[2] for note in notes if (match := CHOICE.match(note))}
        mask = replace(mask, warnings=list(map(_with_kind, mask.warnings)), notes=notes, sources=sources)
    if mask and COPIED_FROM in mask.made_from:
        mask = replace(mask, extras=[], method=Method([COPIED_FROM]))
    if mask and (seg := stored["mask"].get("seg_sha256")):
        mask = replace(mask, exports={f"{DICOM_FOLDER}/{record.case}.dcm": seg})
    write_record(path.parent, replace(record, mask=mask, former_files=former))


def _with_kind(text: str) -> str:
    return next((kind for words, kind in KINDS_BY_WORDS.items() if re.search(words, text)), Kind.OTHER).saying(text)


def _make_records(folder: Path) -> None:
    """Makes the records from the tables, the masks and the report's entries. They appear all at once."""
    volumes = folder / VOLUMES_TABLE
    if (folder / RECORDS_FOLDER).exists() or not volumes.is_file():
        return
    try:
        rows = unescaped(read_saved_table(volumes, FORMAT_1_COLUMNS, ["confidence"])).to_dict("records")
    except Refusal:  # it is a table of the user's, and the folder refuses it as such
        return
    check_tables(folder, except_for=VOLUMES_TABLE)
    check_replaceable(folder / SCORES_TABLE, SCORE_COLUMNS)
    entries = {path.stem: path for path in (folder / REPORT_FOLDER).glob("[!.]*.json")}
    masks = {row["case"]: _mask(folder, row, entries.get(row["case"])) for row in rows}
    refusals = {row["case"]: row["reason"] for row in _rows(folder / REFUSED_TABLE)}
    scores: dict[str, dict[str, dict[str, float]]] = {}
    for row in _rows(folder / SCORES_TABLE):
        scores.setdefault(row["case"], {})[row["region"]] = {name: float(row[name] or math.nan) for name in METRICS}

    partial = folder / ".migrating"
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    for case in masks.keys() | refusals.keys() | scores.keys():
        mask, by_region = masks.get(case), scores.get(case)
        known = by_region and CaseScores(
            case, by_region, UNKNOWN_NUMBERING, not mask, bool(mask and mask.origin.trained_on)
        )
        is_outdated = case in masks and (not mask or mask.edited)
        if (record := Record(case, mask, None if is_outdated else known or None, refusals.get(case))) != Record(case):
            write_record(partial, record)
    partial.rename(folder / RECORDS_FOLDER)
    for case in entries.keys() & masks.keys():
        entries[case].unlink()


def _rows(path: Path) -> list[dict[str, str]]:
    return read_table(path) if path.is_file() else []


def _mask(folder: Path, row: dict[Any, str], entry_path: Path | None) -> MaskFacts | None:
    """The facts of an earlier format's mask.

    It is measured again, because those formats let a row outlive the mask that it described.
    """
    path, entry = folder / f"{row['case']}.nii.gz", read_json(entry_path) if entry_path else {}
    if not path.is_file():
        return None
    # An editor may have dropped the stamp. The numbering is then that of the report's entry, or the default.
    unstamped = MaskFacts(entry.get("stamp", "bundles labels=brats2023 crc=00000000"), "", {})
    if not (mask := examined(path) or examined(path, unstamped)):
        return None
    shown: dict[str, Any] = entry if entry.get("stamp") == mask.stamp else {}
    return replace(
        mask,
        warnings=[_with_kind(row["warnings"])] if row["warnings"] else [],
        confidence=float(cell.replace(",", ".")) if (cell := row.get("confidence")) else None,
        weights=shown.get("weights"),
        drawn=bool(shown) and not mask.edited,
    )
