"""The tables of an output folder, each made from the records alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bundles.formats.stamp import VOLUMES_TABLE
from bundles.formats.tables import check_replaceable, write_table
from bundles.results.records import Record
from bundles.results.volumes import MEASURED_COLUMNS
from bundles.scoring.sheet import SCORES_TABLE, write_scores

VOLUME_COLUMNS = ("case", *MEASURED_COLUMNS, "warnings", "missing", "confidence")
REFUSED_TABLE, REFUSED_COLUMNS = "refused.csv", ("case", "reason")


def check_tables(folder: Path) -> None:
    check_replaceable(folder / VOLUMES_TABLE, VOLUME_COLUMNS)
    check_replaceable(folder / REFUSED_TABLE, REFUSED_COLUMNS)


def volume_rows(records: Sequence[Record]) -> list[dict[str, Any]]:
    return [
        {"case": record.case, **dict.fromkeys(MEASURED_COLUMNS), **mask.measured}
        | {"warnings": "; ".join(record.warnings), "missing": mask.origin.missing, "confidence": mask.confidence}
        for record in records
        if (mask := record.mask)
    ]


def write_tables(folder: Path, records: Sequence[Record], had_scores: bool) -> None:
    """A scores.csv that did not come from the records, such as a run's, is left alone."""
    check_tables(folder)
    write_table(folder / VOLUMES_TABLE, VOLUME_COLUMNS, volume_rows(records))
    if refused := [{"case": record.case, "reason": record.refusal} for record in records if record.refusal]:
        write_table(folder / REFUSED_TABLE, REFUSED_COLUMNS, refused)
    else:
        (folder / REFUSED_TABLE).unlink(missing_ok=True)
    if scores := [record.scores for record in records if record.scores]:
        write_scores(folder, scores)
    elif had_scores:
        (folder / SCORES_TABLE).unlink(missing_ok=True)
