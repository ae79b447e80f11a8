from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from bundles.commands.converting import reader_for
from bundles.core.errors import Refusal, working_on
from bundles.finding.case import Case
from bundles.finding.key import key_rows, write_key
from bundles.finding.patients import describe_grouping
from bundles.preparing.label_maps import OnlyAnOutline
from bundles.preparing.reader import ScanReader

READERS = 2


def check(
    dataset_dir: str,
    labels: str | None = None,
    sequence_order: str | None = None,
    check_swaps: bool = True,
    allow_missing: bool = False,
    key: str | None = None,
    sequences: str | None = None,
    regions: str | None = None,
) -> None:
    """Shows what was found in a dataset and what is wrong with it, by the checks of training and inference.

    For example, python -m bundles check scans

    Args:
        dataset_dir: a folder of DICOM or other scans, a zip of DICOM, a CSV or YAML table, or a JSON datalist.
        labels: how the label maps are numbered, where nothing else says so.
        sequence_order: the sequences of 4D or numbered files, as in T1c,T1,T2,FLAIR.
        check_swaps: false accepts T2 and FLAIR that look swapped.
        allow_missing: accept a case that lacks sequences.
        key: a CSV file in which to save the key from DICOM cases to their patients, folders and series.
        sequences: the sequences to take, as in T1c,FLAIR or T1c,T1,T2,FLAIR,ADC. Our four if not given.
        regions: the regions to read from the label maps, as in WT or TC,WT,ET,cavity.
    """
    reader = reader_for(labels, sequence_order, check_swaps, allow_missing, sequences, regions)
    cases = reader.find(dataset_dir)
    _show_series(cases)
    if key:
        write_key(Path(key).expanduser(), cases)
        print(f"The key is in {key}. It names the patients, so keep it apart from the results.\n")
    with ThreadPoolExecutor(READERS) as readers:
        results = readers.map(partial(_examine, reader), cases)
        rows = list(tqdm(results, "Reading cases", len(cases), leave=False, disable=None, unit="case"))
    notes = [note for row in rows if (note := row.pop("note"))]
    refused = sum(row["status"] == "refused" for row in rows)
    print(pd.DataFrame(rows).fillna("-").to_string(index=False), "", *notes, sep="\n")
    if grouping := describe_grouping((case.id, case.patient) for case in cases):
        print(grouping)
    if refused:
        raise Refusal(f"{refused} of {len(rows)} case(s) were refused.")
    print(f"All {len(rows)} case(s) can be used.")


def _show_series(cases: list[Case]) -> None:
    """Before any voxel is read, as a raw case then takes a quarter of a minute."""
    for case in (case for case in cases if case.verdicts):
        print(f"Case {case.id}:", *(f"  {name}: {verdict}" for name, verdict in case.verdicts), "", sep="\n")
    if rows := key_rows(cases):
        print(pd.DataFrame(rows).to_string(index=False), "", sep="\n", flush=True)


def _examine(reader: ScanReader, case: Case) -> dict[str, str]:
    row = {"case": case.id, "status": "refused"}
    for sequence, (source, index) in zip(case.sequences, case.sources, strict=False):
        row[sequence] = source.name.replace(case.id, "*") + ("" if index is None else f"[{index}]")
    try:
        with working_on(case.id):
            try:
                scan = reader.read(case, with_label=case.is_labelled)
            except OnlyAnOutline as outline:
                scan = reader.read(case).warned(f"it can be segmented, but not trained on or scored ({outline})")
    except Refusal as refusal:
        return row | {"note": str(refusal)}
    return row | {
        "status": "warning" if scan.warnings else "ok",
        "voxels": "×".join(map(str, scan.input_grid.shape)),
        "mm": "×".join(f"{size:.3g}" for size in scan.input_grid.spacing),
        "labels": scan.label.scheme.name if scan.label else "-",
        "note": f"Case {case.id}: {'; '.join(said)}."
        if (said := (*scan.notes[len(case.notes) if case.verdicts else 0 :], *scan.warnings))
        else "",
    }
