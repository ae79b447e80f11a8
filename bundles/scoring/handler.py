"""Scores an evaluator's masks as it makes them."""

from contextlib import suppress

from ignite.engine import Events

from bundles.cases.grid import Volume
from bundles.cases.label_maps import read_label_map
from bundles.engine import CaseEvaluator
from bundles.errors import Refusal
from bundles.inference.masks import OutputFolder
from bundles.processes import gathered, on_first_process
from bundles.scoring.sheet import SCORE_COLUMNS, SCORES_TABLE, CaseScores, write_scores
from bundles.tables import check_replaceable


class Scorer:
    """Writes scores.csv, and leaves the means in `engine.state.metrics`. A refused case counts as missed."""

    def __init__(self, folder: OutputFolder, labels: str | None = None) -> None:
        self.folder, self.labels = folder, labels
        self._scores: list[CaseScores] = []

    def attach(self, engine: CaseEvaluator) -> None:
        engine.add_event_handler(Events.STARTED, self._start)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._score)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._finish)

    def _start(self) -> None:
        self._scores = []
        check_replaceable(self.folder.path / SCORES_TABLE, SCORE_COLUMNS)

    def _score(self, engine: CaseEvaluator) -> None:
        item = engine.state.output
        if "pred" in item:
            scan = item["scan"]
            prediction = Volume(item["pred"][0].numpy(), scan.input_grid)
            item["scores"] = CaseScores.of(
                item["case"].id, prediction, scan.label, item.get("trained_on", False), scan.missing
            )
            self._scores.append(item["scores"])
        elif "case" in item:
            with suppress(Refusal):  # the reference itself is at fault, and the case is already refused for it
                self._scores.append(CaseScores.of(item["case"].id, None, read_label_map(item["case"], self.labels)))

    def _finish(self, engine: CaseEvaluator) -> None:
        scores = gathered(self._scores)
        if not all(each.missed for each in scores):
            engine.state.metrics |= on_first_process(lambda: write_scores(self.folder.path, scores))
