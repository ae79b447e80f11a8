"""Scores an evaluator's masks without saving them, as a run does with its validation cases."""

from pathlib import Path

from ignite.engine import Events

from bundles.inference.ensemble import tissues_in
from bundles.inference.evaluator import CaseEvaluator
from bundles.runtime.processes import gathered, on_first_process
from bundles.scoring.sheet import CaseScores, summarise_scores, write_scores


class ScoreSheet:
    """Writes scores.csv, and leaves the means in `engine.state.metrics`."""

    def __init__(self, output_dir: str | Path) -> None:
        self.folder = Path(output_dir)
        self._scores: list[CaseScores] = []

    def attach(self, engine: CaseEvaluator) -> None:
        engine.add_event_handler(Events.STARTED, lambda: self._scores.clear())
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._score)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._finish)

    def _score(self, engine: CaseEvaluator) -> None:
        if "pred" in (item := engine.state.output):
            case, scan = item["case"].id, item["scan"]
            assessed = item["regions"].assessable(scan.missing)
            self._scores.append(CaseScores.of(case, tissues_in(item), scan.label, item["trained_on"], assessed))

    def _finish(self, engine: CaseEvaluator) -> None:
        if scores := gathered(self._scores):
            on_first_process(lambda: write_scores(self.folder, scores))
            engine.state.metrics |= on_first_process(lambda: summarise_scores(scores, self.folder))
