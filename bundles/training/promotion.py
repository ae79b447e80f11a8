"""The one case in which training changes a bundle: MONAI Label serves models/model.pt and nothing else."""

import logging
from typing import Any

from ignite.engine import Events

from bundles.definition.metadata import CARD_FILE, METADATA_FILE
from bundles.definition.monai_label import label_is_training
from bundles.definition.weights import WEIGHTS_FILE, read_trained_on, write_trained_on
from bundles.files import read_json, write_bytes, write_json
from bundles.processes import on_first_process
from bundles.training.run import Run
from bundles.training.run_bundle import validation_scores
from bundles.training.trainer import Trainer
from bundles.training.validation import KEY_METRIC

logger = logging.getLogger(__name__)


class LabelPromotion:
    """Under MONAI Label, weights that beat the bundle's on the run's validation cases take their place.

    The old weights, metadata and model card are kept, with "_before_RUN" in their names.
    """

    def __init__(self, run: Run) -> None:
        self.run = run

    def attach(self, engine: Trainer) -> None:
        if label_is_training():
            self.run.started_from = self.run.settings.bundle_root  # Label loads those weights
            engine.add_event_handler(Events.COMPLETED, self._compare)

    def _compare(self) -> None:
        run = self.run
        if not len(run.validation):
            logger.warning("With no validation cases, the bundle keeps its weights. The new ones are in %s", run.path)
            return
        old = validation_scores(run, run.settings.bundle_root, run.path / "before")[KEY_METRIC]
        on_first_process(lambda: self._decide(old, read_json(run.path / METADATA_FILE)["eval_metrics"]))

    def _decide(self, old: float, scores: dict[str, Any]) -> None:
        run, root, new = self.run.path, self.run.settings.bundle_root, scores[KEY_METRIC]
        if new <= old:
            logger.info("The bundle keeps its weights: validation Dice is %.4f for them and %.4f for %s", old, new, run)
            return
        for file in (WEIGHTS_FILE, METADATA_FILE, CARD_FILE):
            write_bytes(root / file.with_stem(f"{file.stem}_before_{run.name}"), (root / file).read_bytes())
        metadata = read_json(root / METADATA_FILE)
        metadata.pop("weights", None)  # it describes the old ones
        write_json(root / METADATA_FILE, metadata | {"eval_metrics": scores})
        write_trained_on(root, read_trained_on(run))
        for file in (CARD_FILE, WEIGHTS_FILE):
            write_bytes(root / file, (run / file).read_bytes())
        logger.info("The bundle now has the new weights: validation Dice rose from %.4f to %.4f", old, new)
