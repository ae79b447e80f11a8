"""Measures masks that are already made: ours, corrected, or another tool's."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from bundles.core.errors import Refusal, about, working_on
from bundles.core.notices import Kind, after_editing, kind_of
from bundles.core.sequences import Missing
from bundles.finding.case import Case
from bundles.finding.label_files import find_masks
from bundles.finding.series.cases import with_series_of_before
from bundles.finding.sharing import shareable
from bundles.formats.files import digest_of
from bundles.formats.stamp import RECORDS_FOLDER, VOLUMES_TABLE
from bundles.labels.regions import Regions
from bundles.labels.schemes import scheme_for
from bundles.labels.tissues import CAVITY
from bundles.measuring.atlas.data import check_installed
from bundles.preparing.label_content import NOT_THREE_TISSUES, check_shape
from bundles.preparing.label_maps import LabelMap, read_label_map
from bundles.preparing.label_placement import placed
from bundles.preparing.scan import Scan
from bundles.preparing.scan_reader import ScanReader
from bundles.reports.report import claim_report, pictures_of, renew_views
from bundles.results.folder import OutputFolder
from bundles.results.follow_up.following import follow_visits
from bundles.results.identities import claim_identities, under_known_ids
from bundles.results.provenance import Method
from bundles.results.records import COPIED_FROM, EDITED, MaskFacts, unmeasurable
from bundles.results.saving import CaseResult, save_refusal, save_result, save_views

NOT_OURS = "none, as the mask was made elsewhere"
NO_SCANS = Kind.NO_SCANS.saying("no scans have this case's name, so it has no side and no pictures")


def measure_masks(
    masks: Path, scans: Sequence[Case], folder: OutputFolder, reader: ScanReader, extras: Sequence[str] = ()
) -> list[str]:
    """Measures masks into a folder, and returns the refusals.

    Masks from elsewhere are copied into it, so that it holds what its tables describe.
    """
    is_ours = (masks / RECORDS_FOLDER).is_dir() or (masks / VOLUMES_TABLE).is_file()  # format 2 had no records
    is_in_place = is_ours and folder.path.is_dir() and masks.samefile(folder.path)
    if extras and not scans:
        raise Refusal("--atlas and --dicom need the scans. Give their folder after that of the masks.")
    if set(extras) - {"atlas"} and not is_in_place:
        raise Refusal("--dicom is for masks that this project made. Give their folder as the masks and as output_dir.")
    if "atlas" in extras:
        check_installed()
    source = OutputFolder(masks if masks.is_dir() else masks.parent)
    scans = under_known_ids(scans, [*source.records(), *folder.records()])
    cases = [] if is_in_place else find_masks(masks, [case.id for case in scans])
    if scans:
        claim_report(folder)
    folder.open()
    claim_identities(folder, scans)
    if is_in_place:
        cases = [Case(record.case) for record in folder.records() if record.mask and record.mask.measured]
    by_id, refusals = {case.id.casefold(): case for case in scans}, []
    if scans and not any(case.id.casefold() in by_id for case in cases):
        raise Refusal(f"no mask has the name of a case among the scans, such as {scans[0].id}. Name it CASE.nii.gz.")
    for mask in tqdm(cases, "Measuring", leave=False, disable=None, unit="case"):
        case = by_id.get(mask.id.casefold())
        try:
            with working_on(mask.id):
                if not is_in_place:
                    _copy_in(folder, mask, case, reader, bool(scans), extras)
                elif case:
                    _draw_again(folder, replace(case, id=mask.id), reader, extras)
        except Refusal as refusal:
            refusals.append(str(refusal))
            if not folder.record(mask.id).mask:
                save_refusal(folder, mask.id, shareable(shareable(str(refusal), mask), case or mask), None)
    follow_visits(folder)
    renew_views(folder)
    return refusals + unmeasurable(folder.records() if is_in_place else ())


def _copy_in(
    folder: OutputFolder, mask: Case, case: Case | None, reader: ScanReader, has_scans: bool, extras: Sequence[str]
) -> None:
    request = {COPIED_FROM: digest_of([mask.label_digest(), reader.labels, str(reader.regions)])}
    request |= {"mask": digest_of([request, case.scans_digest()])} if case else {}
    request |= dict.fromkeys(extras, "made")
    if folder.has(mask.id, request):
        return
    with about(f"Case {mask.id}"):
        label = read_label_map(mask, reader.labels, reader.regions, is_prediction=True, setting="labels")
    missing = label.stamp.missing if label.stamp else ()
    scan = _read(case, reader, missing) if case else None
    with about(f"Case {mask.id}"), about(mask.label):
        label = _checked(label, scan, reader.check_swaps)
    known = _earlier_facts(mask, label)
    warnings = [
        *(known.warnings if known else ()),
        *(scan.warnings if scan else [NO_SCANS] * has_scans),
        *label.warnings,
    ]
    if label.stamp and not label.is_certain:
        warnings = [EDITED, *after_editing(warnings)]
    is_as_written = label.is_certain and label.stamp and label.stamp.regions == label.shown
    result = CaseResult(
        case=replace(case, id=mask.id, label=mask.label) if case else mask,
        scan=scan,
        tissues=label.as_shown().whole,
        scheme=label.stamp.scheme if is_as_written and label.stamp else scheme_for(label.shown).name,
        weights=(known and known.weights) or NOT_OURS,
        made_from=request,
        missing=missing,
        warnings=[kind_of(warning).saying(shareable(warning, case or mask)) for warning in warnings],
        trained_on=bool(label.stamp and label.stamp.trained_on),
        confidence=known.confidence if known and label.is_certain else None,
        regions=label.shown.in_table_order,
        cavity_ml=_cavity_ml(label),
        extras=extras,
        method=known.method if known else Method().with_steps([COPIED_FROM]),
    )
    save_result(folder, result, pictures_of if scan else None)


def _cavity_ml(label: LabelMap) -> float | None:
    """The volume of a mask's cavity, or None if its numbering has no value for one."""
    cavity = Regions.named(CAVITY)
    if {CAVITY} not in label.scheme.tissues_of.values():
        return None
    voxels = np.count_nonzero(label.scheme.to_tissues(label.stored.data, cavity))
    return round(voxels * label.grid.voxel_mm3 / 1000, 6)


def _read(case: Case, reader: ScanReader, missing: Missing) -> Scan:
    """Reads a mask's scans.

    The mask needs no sequence, so a case may lack some. Only those that the mask was made without are warned of.
    """
    scan = replace(reader, allow_missing=True).read(case)
    unsaid = () if missing else (Kind.MISSING_SEQUENCE, Kind.NOT_ASSESSABLE)
    return replace(scan, warnings=tuple(each for each in scan.warnings if kind_of(each) not in unsaid))


def _checked(label: LabelMap, scan: Scan | None, check_swaps: bool) -> LabelMap:
    if scan:
        return placed(label, scan, check_swaps, is_reference=False)
    if check_swaps:
        check_shape(label)
    if label.is_binary:
        raise Refusal(NOT_THREE_TISSUES)
    return label


def _earlier_facts(mask: Case, label: LabelMap) -> MaskFacts | None:
    """A mask that lies in another output folder brings its warnings along."""
    if not (isinstance(mask.label, Path) and label.stamp):
        return None
    known = OutputFolder(mask.label.parent).record(mask.id).mask
    return known if known and known.origin == label.stamp else None


def _draw_again(folder: OutputFolder, case: Case, reader: ScanReader, extras: Sequence[str]) -> None:
    mask = folder.record(case.id).mask
    assert mask
    pairing = (digest_of(case.pseudonym or case.followed_patient), case.when, case.is_baseline)
    is_whole = mask.drawn and set(extras) <= set(mask.extras)
    if not (is_whole and (mask.patient, mask.when, mask.is_baseline) == pairing and folder.has(case.id, {})):
        # A table may have chosen the mask's series, or a better one may have arrived since.
        scan = _read(with_series_of_before(case, mask.sources), reader, mask.origin.missing)
        scan = replace(scan, notes=tuple(mask.notes)) if case.series and mask.sources else scan
        tissues = folder.tissues(case.id, mask)
        case, reference = replace(case, label=None), folder.kept_reference(case.id, mask)
        result = CaseResult(
            case,
            scan,
            tissues,
            mask.origin.scheme,
            "",
            mask.made_from,
            reference=reference,
            regions=mask.origin.regions,
            extras=[each for each in extras if each == "atlas" or COPIED_FROM not in mask.method.steps],
        )
        save_views(folder, result, pictures_of)
