"""The tables of an output folder, each made from the records alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bundles.formats.stamp import VOLUMES_TABLE
from bundles.formats.tables import check_replaceable, table_text
from bundles.labels.regions import REGIONS
from bundles.labels.tissues import CAVITY
from bundles.measuring.volumes import column_of, other_regions
from bundles.results.follow_up.changes import change_columns, change_rows
from bundles.results.follow_up.lesion_changes import (
    FOCUS_COLUMNS,
    focus_rows,
    lesion_change_columns,
    lesion_change_rows,
)
from bundles.results.methods import METHODS_FILE, methods_text
from bundles.results.records import Record, regions_in
from bundles.results.table_files import replace_tables
from bundles.scoring.sheet import SCORE_COLUMNS, SCORES_TABLE, score_rows

MEASURED_COLUMNS = (*map(column_of, REGIONS), "lesions")
VOLUME_COLUMNS = ("case", *MEASURED_COLUMNS, "warnings", "missing", "confidence")
LESION_COLUMNS = (
    *("case", "lesion", "wt_ml", "tc_ml", "et_ml", "side", "x_mm", "y_mm", "z_mm"),
    *("long_mm", "short_mm", "product_mm2", "measurable"),
)
PLACE_COLUMNS = ("lobe", "structures", "mni_x_mm", "mni_y_mm", "mni_z_mm")
LESIONS_TABLE, CHANGES_TABLE, LESION_CHANGES_TABLE = "lesions.csv", "changes.csv", "lesion_changes.csv"
FOCI_TABLE, REFUSED_TABLE = "foci.csv", "refused.csv"
ALWAYS_WRITTEN = (VOLUMES_TABLE, LESIONS_TABLE, FOCI_TABLE)


def columns_for(records: Sequence[Record]) -> dict[str, tuple[str, ...]]:
    """The columns of each table."""
    others = other_regions(regions_in(records) or ())
    in_lesions = [name for name in others if name != CAVITY]
    has_cavity = any(record.mask and column_of(CAVITY) in record.mask.measured for record in records)
    has_atlas = any(record.mask and "atlas" in record.mask.extras for record in records)
    return {
        VOLUMES_TABLE: (*VOLUME_COLUMNS, *map(column_of, dict.fromkeys([*others, *[CAVITY] * has_cavity]))),
        LESIONS_TABLE: (*LESION_COLUMNS, *map(column_of, in_lesions), *(PLACE_COLUMNS if has_atlas else ())),
        FOCI_TABLE: FOCUS_COLUMNS,
        CHANGES_TABLE: change_columns(others, has_cavity),
        LESION_CHANGES_TABLE: lesion_change_columns(in_lesions),
        REFUSED_TABLE: ("case", "reason"),
    }


def check_tables(folder: Path, except_for: str | None = None) -> None:
    """Refuses a folder that is not yet an output folder, if it has a table of the user's under one of our names."""
    for name, columns in columns_for(()).items():
        if name != except_for:
            check_replaceable(folder / name, columns)


def measurement_tables(folder: Path) -> str:
    return ", ".join(name for name in columns_for(()) if name != REFUSED_TABLE and (folder / name).exists())


def lesion_rows(record: Record) -> list[dict[str, Any]]:
    places = [(each.lobe, each.structures_text, *each.centre) for each in (record.mask.places if record.mask else ())]
    return [
        {"case": record.case, "lesion": number, **lesion.volumes, "side": lesion.side}
        | dict(zip(("x_mm", "y_mm", "z_mm"), lesion.centre, strict=True))
        | {"long_mm": lesion.long_mm, "short_mm": lesion.short_mm, "product_mm2": lesion.product_mm2}
        | {"measurable": str(lesion.measurable).lower()}
        | dict(zip(PLACE_COLUMNS, places[number - 1] if places else (), strict=False))
        for number, lesion in enumerate(record.mask.lesions if record.mask else (), start=1)
    ]


def volume_rows(records: Sequence[Record]) -> list[dict[str, Any]]:
    return [
        {"case": record.case, **dict.fromkeys(MEASURED_COLUMNS), **mask.measured}
        | {
            "warnings": "; ".join(record.warnings),
            "missing": "+".join(mask.origin.missing),
            "confidence": None if mask.edited else mask.confidence,
        }
        for record in records
        if (mask := record.mask)
    ]


def write_tables(folder: Path, records: Sequence[Record], before: Sequence[Record]) -> None:
    """Writes the tables of `records`. They were last written from `before`."""
    tables = _tables(records)
    if not any(record.scores for record in (*records, *before)):  # a scores.csv is then another's, such as a run's
        del tables[SCORES_TABLE]
    replace_tables(folder, tables, lambda: _tables(before))


def _tables(records: Sequence[Record]) -> dict[str, bytes | None]:
    rows = {
        VOLUMES_TABLE: volume_rows(records),
        LESIONS_TABLE: [row for record in records for row in lesion_rows(record)],
        FOCI_TABLE: list(focus_rows(records)),
        CHANGES_TABLE: list(change_rows(records)),
        LESION_CHANGES_TABLE: list(lesion_change_rows(records)),
        REFUSED_TABLE: [{"case": record.case, "reason": record.refusal} for record in records if record.refusal],
        SCORES_TABLE: score_rows([record.scores for record in records if record.scores]),
    }
    return {METHODS_FILE: methods_text(records).encode() if records else None} | {
        name: table_text(columns, rows[name]) if rows[name] or name in ALWAYS_WRITTEN else None
        for name, columns in (columns_for(records) | {SCORES_TABLE: SCORE_COLUMNS}).items()
    }
