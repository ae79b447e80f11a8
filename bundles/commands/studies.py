import logging
from pathlib import Path

from tqdm import tqdm

from bundles.adapters.studies import FORMATS, write_study
from bundles.core.errors import Refusal, refuse_all
from bundles.core.labels import scheme_named
from bundles.finding.discovery import find_cases
from bundles.finding.names import parse_order


def studies(
    dataset_dir: str,
    output_dir: str,
    format: str = "nii.gz",
    labels: str | None = None,
    sequence_order: str | None = None,
    check_swaps: bool = True,
) -> None:
    """Turns a dataset into a studies folder for MONAI Label: one 4D file for each case, and labels/final.

    Args:
        dataset_dir: a folder of scans, a CSV or YAML table, or a JSON datalist.
        output_dir: studies that are there already are never replaced.
        format: nii.gz, or nrrd for 3D Slicer.
        labels: how the label maps are numbered, where nothing else says so.
        sequence_order: the sequences of 4D or numbered files, as in T1c,T1,T2,FLAIR.
        check_swaps: false accepts T2 and FLAIR that look swapped.
    """
    if format not in FORMATS:
        raise Refusal(f"format is {format}, but must be {' or '.join(FORMATS)}.")
    folder, scheme = Path(output_dir).expanduser(), scheme_named(labels).name if labels else None
    cases, refusals = find_cases(dataset_dir, parse_order(sequence_order) if sequence_order else None), []
    for case in tqdm(cases, "Writing studies", leave=False, disable=None, unit="case"):
        try:
            if warnings := write_study(case, folder, format, scheme, check_swaps):
                tqdm.write(f"Warning for {case.id}: {'; '.join(warnings)}")
        except Refusal as refusal:
            refusals.append(str(refusal))
    logging.getLogger(__name__).info("%d of %d case(s) are in %s", len(cases) - len(refusals), len(cases), folder)
    if refusals:
        raise refuse_all(f"{len(refusals)} case(s) were refused.", refusals)
