from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pandas as pd
from tqdm import tqdm

from bundles.core.errors import Refusal
from bundles.core.labels import scheme_named
from bundles.finding.case import Case
from bundles.finding.discovery import find_cases
from bundles.finding.names import parse_order
from bundles.preparing.scan import read_scan

READERS = 2


def check(
    dataset_dir: str,
    labels: str | None = None,
    sequence_order: str | None = None,
    check_swaps: bool = True,
    allow_missing: bool = False,
) -> None:
    """Shows what was found in a dataset and what is wrong with it, by the checks of training and inference.

    Args:
        dataset_dir: a folder of scans, a CSV or YAML table, or a JSON datalist.
        labels: how the label maps are numbered, where nothing else says so.
        sequence_order: the sequences of 4D or numbered files, as in T1c,T1,T2,FLAIR.
        check_swaps: false accepts T2 and FLAIR that look swapped.
        allow_missing: accept a case with three sequences.
    """
    scheme = scheme_named(labels).name if labels else None
    cases = find_cases(dataset_dir, parse_order(sequence_order) if sequence_order else None)
    with ThreadPoolExecutor(READERS) as readers:
        results = readers.map(
            partial(_examine, labels=scheme, check_swaps=check_swaps, allow_missing=allow_missing), cases
        )
        rows = list(tqdm(results, "Reading cases", len(cases), leave=False, disable=None, unit="case"))
    notes = [note for row in rows if (note := row.pop("note"))]
    refused = sum(row["status"] == "refused" for row in rows)
    print(pd.DataFrame(rows).fillna("-").to_string(index=False), "", *notes, sep="\n")
    if refused:
        raise Refusal(f"{refused} of {len(rows)} case(s) were refused.")
    print(f"All {len(rows)} case(s) can be used.")


def _examine(case: Case, labels: str | None, check_swaps: bool, allow_missing: bool) -> dict[str, str]:
    row = {"case": case.id, "status": "refused"}
    for sequence, (path, index) in zip(case.sequences, case.sources, strict=False):
        row[sequence] = path.name.replace(case.id, "*") + ("" if index is None else f"[{index}]")
    try:
        labelled = bool(case.label or case.label_problem)
        scan = read_scan(case, with_label=labelled, labels=labels, check_swaps=check_swaps, allow_missing=allow_missing)
    except Refusal as refusal:
        return row | {"note": str(refusal)}
    return row | {
        "status": "warning" if scan.warnings else "ok",
        "voxels": "×".join(map(str, scan.input_grid.shape)),
        "mm": "×".join(f"{size:.3g}" for size in scan.input_grid.spacing),
        "labels": scan.label.scheme.name if scan.label else "-",
        "note": f"Case {case.id}: {'; '.join(scan.warnings)}." if scan.warnings else "",
    }
