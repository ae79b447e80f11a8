"""Writes report_files/ as the cases are saved, and report.html at the end."""

import logging
from collections.abc import Sequence
from typing import Any

from ignite.engine import Events

from bundles.cases.grid import Volume
from bundles.cases.label_maps import LabelMap, read_label_map
from bundles.cases.readers import read_header
from bundles.cases.stamp import REPORT_FOLDER
from bundles.definition.settings import InferenceSettings
from bundles.definition.weights import WeightsLoader
from bundles.engine import CaseEvaluator, Item
from bundles.errors import Refusal
from bundles.files import write_bytes, write_json
from bundles.inference.masks import OutputFolder, mask_path
from bundles.processes import gathered, on_first_process
from bundles.scoring.sheet import CaseScores

logger = logging.getLogger(__name__)

REPORT_FILE = "report.html"
SIGNATURE = b'<meta name="generator" content="bundles">'


class Reporter:
    """With `report` off, it only keeps an existing report from showing masks that have been replaced."""

    def __init__(self, settings: InferenceSettings, folder: OutputFolder, weights: Sequence[WeightsLoader]) -> None:
        self.settings, self.folder, self.weights = settings, folder, weights

    def attach(self, engine: CaseEvaluator) -> None:
        engine.add_event_handler(Events.STARTED, self._start)

    def _start(self, engine: CaseEvaluator) -> None:
        page, files = self.folder.path / REPORT_FILE, self.folder.path / REPORT_FOLDER
        is_ours = page.is_file() and SIGNATURE in page.read_bytes()
        if self.settings.report and not is_ours:
            on_first_process(lambda: self._claim(page.exists() or files.exists()))
        # Added only now, so as to follow whatever an overlay appends.
        if (self.settings.report or is_ours) and not engine.has_event_handler(self._finish):
            engine.add_event_handler(Events.ITERATION_COMPLETED, self._add_case)
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._finish)

    def _claim(self, taken: bool) -> None:
        if taken:
            raise Refusal(
                f"{self.folder.path} has a {REPORT_FILE} or {REPORT_FOLDER}/ that is not a report of this command. "
                "Move it, or choose another output_dir."
            )
        self._write_page([])

    def _add_case(self, engine: CaseEvaluator) -> None:
        item = engine.state.output
        if not self.settings.report or "saved" not in item:
            return
        from bundles.reports import pictures, viewer_data, views  # Matplotlib takes a second to load

        case, scan, entry = item["case"].id, item["scan"], dict(item["saved"].result())
        prediction = Volume(item["pred"][0].numpy(), scan.input_grid)
        if reference := scan.label or self._reference(item, entry):
            scores = item.get("scores") or CaseScores.of(case, prediction, reference, missing=scan.missing)
            entry["scores"] = scores.by_region
        view = views.View.of(scan, prediction, reference.tumour if reference else None, item.get("maps", {}))
        centre, files = view.centre, self.folder.path / REPORT_FOLDER
        write_bytes(files / f"{case}.js", viewer_data.viewer_script(case, view, centre))
        write_bytes(files / f"{case}.jpg", pictures.thumbnail(view, centre))
        write_bytes(files / f"{case}.png", pictures.summary(view, centre, f"{case}: {entry['wt_ml']:.1f} ml"))
        entry["stamp"] = read_header(mask_path(self.folder.path, case)).description
        entry["weights"] = " + ".join(loader.identity for loader in self.weights) + ", with flips" * self.settings.tta
        write_json(files / f"{case}.json", entry)

    def _reference(self, item: Item, entry: dict[str, Any]) -> LabelMap | None:
        """A label map that nobody asked to have scored is shown if it can be, and never costs the case its mask."""
        if item["case"].label is None:
            return None
        try:
            reference = read_label_map(item["case"], self.settings.labels)
            if reference.grid.nests_with(item["scan"].input_grid):
                return reference
            reason = "it does not line up with the scan"
        except Refusal as refusal:
            reason = str(refusal)
        entry["warnings"] = "; ".join(filter(None, [entry["warnings"], f"the reference is not shown: {reason}"]))
        return None

    def _finish(self, engine: CaseEvaluator) -> None:
        refusals = gathered(engine.refusals)
        on_first_process(lambda: self._write_page(refusals))
        on_first_process(lambda: logger.info("The report is %s", self.folder.path / REPORT_FILE))

    def _write_page(self, refusals: list[dict[str, str]]) -> None:
        from bundles.reports.cohort import cohort_page

        write_bytes(self.folder.path / REPORT_FILE, cohort_page(self.folder.path, refusals).encode(errors="replace"))
