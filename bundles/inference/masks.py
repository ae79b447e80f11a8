"""Writes each case's mask and maps, then volumes.csv and refused.csv, without overwriting anything of the user's."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from ignite.engine import Events

from bundles.cases import nifti
from bundles.cases.grid import Volume, bounding_box
from bundles.cases.labels import SCHEMES
from bundles.cases.readers import description_of, read_image
from bundles.cases.stamp import VOLUMES_TABLE, Stamp, voxel_checksum
from bundles.engine import CaseEvaluator, Item
from bundles.errors import Refusal
from bundles.files import timestamped_folder, write_bytes
from bundles.inference.maps import existing_maps, is_our_map, write_maps
from bundles.inference.volumes import VOLUME_COLUMNS, measure
from bundles.inference.votes import confidence
from bundles.processes import gathered, on_first_process
from bundles.tables import check_replaceable, read_table, write_table

logger = logging.getLogger(__name__)

REFUSED_TABLE, REFUSED_COLUMNS = "refused.csv", ("case", "reason")
NOT_OUR_MAP = "is not a map that this command wrote"


class OutputFolder:
    """`output_dir`, or a fresh results/TIMESTAMP that is made on first use."""

    def __init__(self, output_dir: Path | None) -> None:
        self._given = output_dir

    @cached_property
    def path(self) -> Path:
        return self._given or on_first_process(lambda: timestamped_folder(Path("results")))


class MaskWriter:
    """Saves a case in the background while the next is in the network. "saved" is the future of its row."""

    def __init__(self, folder: OutputFolder, output_labels: str) -> None:
        self.folder, self.scheme = folder, SCHEMES[output_labels]
        self._saver = ThreadPoolExecutor(1)
        self._saved: list[Future[dict[str, Any]]] = []

    def attach(self, engine: CaseEvaluator) -> None:
        engine.add_event_handler(Events.STARTED, self._start)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._submit)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._finish)

    def _start(self) -> None:
        self._saved = []
        check_replaceable(self.folder.path / REFUSED_TABLE, REFUSED_COLUMNS)
        on_first_process(lambda: self._update_volumes([]))

    def _submit(self, engine: CaseEvaluator) -> None:
        item = engine.state.output
        if "pred" not in item:
            return
        if self._saved:
            self._saved[-1].result()  # so that masks cannot pile up in memory, and a full disk stops the run
        case, folder = item["case"].id, self.folder.path
        path = mask_path(self.folder.path, case)
        objections = {path: _objection_to_replacing(path, item)} if path.exists() else {}
        if "maps" in item:
            objections |= {other: NOT_OUR_MAP for other in existing_maps(folder, case) if not is_our_map(other)}
        for path, objection in objections.items():
            if objection:
                engine.refuse(item, f"Case {case}: {path} exists and {objection}. Choose another output_dir.")
                return
        item["saved"] = self._saver.submit(self._save, dict(item))
        self._saved.append(item["saved"])

    def _save(self, item: Item) -> dict[str, Any]:
        """Returns the case's row of volumes.csv."""
        case, scan, trained_on = item["case"].id, item["scan"], item.get("trained_on", False)
        tissues = Volume(item["pred"][0].numpy(), scan.input_grid)
        box, stored = bounding_box(tissues.data), np.zeros(tissues.grid.shape, np.uint8, order="F")
        stored[box] = self.scheme.from_tissues(tissues.data[box])
        stamp = str(Stamp(self.scheme.name, voxel_checksum(stored), scan.fingerprint, trained_on, scan.missing))
        path = mask_path(self.folder.path, case)
        if "maps" in item or description_of(path) != stamp:
            for outdated in filter(is_our_map, existing_maps(self.folder.path, case)):  # they explain another mask
                outdated.unlink()
        write_bytes(path, nifti.compressed(Volume(stored, tissues.grid), stamp))
        write_maps(self.folder.path, case, scan, item.get("maps", {}))

        row: dict[str, Any] = {"case": case, **measure(tissues[box], scan.missing)}
        row |= {
            "warnings": "; ".join([*scan.warnings, *["patient seen in training"] * trained_on]),
            "missing": scan.missing,
            "confidence": confidence(item["votes"], scan.missing),
        }
        warnings = f". Warning: {row['warnings']}" if row["warnings"] else ""
        logger.info("%s: %.1f ml of tumour in %d lesion(s)%s", case, row["wt_ml"], row["lesions"], warnings)
        return row

    def _finish(self, engine: CaseEvaluator) -> None:
        rows, refusals = gathered([saved.result() for saved in self._saved]), gathered(engine.refusals)
        on_first_process(lambda: self._write_tables(rows, refusals))

    def _write_tables(self, rows: list[dict[str, Any]], refusals: list[dict[str, str]]) -> None:
        self._update_volumes(rows)
        if refusals:
            write_table(
                self.folder.path / REFUSED_TABLE, REFUSED_COLUMNS, sorted(refusals, key=lambda row: row["case"])
            )
        else:
            (self.folder.path / REFUSED_TABLE).unlink(missing_ok=True)
        logger.info("Wrote %d mask(s) and %s to %s", len(rows), VOLUMES_TABLE, self.folder.path)

    def _update_volumes(self, rows: list[dict[str, Any]]) -> None:
        """The table describes the folder, so masks from earlier commands keep their rows."""
        path = self.folder.path / VOLUMES_TABLE
        check_replaceable(path, VOLUME_COLUMNS)
        earlier = (
            [row for row in read_table(path) if mask_path(self.folder.path, row["case"]).exists()]
            if path.exists()
            else []
        )
        by_case = {row["case"]: row for row in (*earlier, *rows)}
        write_table(path, VOLUME_COLUMNS, (by_case[case] for case in sorted(by_case)))


def mask_path(folder: Path, case: str) -> Path:
    return folder / f"{case}.nii.gz"


def _objection_to_replacing(path: Path, item: Item) -> str | None:
    """Only our own untouched mask of the same scan may be replaced."""
    if any(path.samefile(file) for file in item["case"].files if file.exists()):
        return "is one of the inputs"
    try:
        image = read_image(path)
    except Refusal:
        return "is not a mask that this command wrote"
    if (stamp := Stamp.parse(image.description)) is None:
        return "is not a mask that this command wrote"
    if stamp.checksum != voxel_checksum(image.data):
        return "has been edited"
    return "is the mask of another scan" if stamp.scan != item["scan"].fingerprint else None
