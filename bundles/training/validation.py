"""Validation during training: Dice of whole cases, by sliding window."""

from typing import Any

import numpy as np
from ignite.engine import Engine, Events
from monai.handlers import ValidationHandler
from monai.metrics import compute_dice

from bundles.runtime.processes import gathered

KEY_METRIC = "mean_dice"


class Validation(ValidationHandler):
    """Also validates the last epoch. The trainer's metrics hold the result, and are empty in other epochs."""

    validator: Any

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_COMPLETED, self)

    def __call__(self, engine: Engine) -> None:
        state = engine.state
        state.metrics = {}
        if len(self.validator.data_loader.dataset) and (
            state.epoch % self.interval == 0 or state.epoch == state.max_epochs
        ):
            super().__call__(engine)
            state.metrics = dict(self.validator.state.metrics)


class RegionDice:
    """Mean Dice over the cases of all processes. An empty region scores 1 if predicted empty, else 0."""

    def __init__(self) -> None:
        self._scores: list[tuple[str, list[float]]] = []

    def attach(self, engine: Any) -> None:
        engine.add_event_handler(Events.STARTED, lambda: self._scores.clear())
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._score)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._finish)

    def _score(self, engine: Any) -> None:
        item = engine.state.output
        if "pred" in item:
            regions = item["regions"]
            nested = item["label"].new_tensor(regions.masks(regions.painted((item["pred"] > 0).numpy())))
            dice = compute_dice(nested[None], item["label"][None], ignore_empty=False)
            self._scores.append((item["case"].id, dice[0].tolist()))

    def _finish(self, engine: Any) -> None:
        if scores := sorted(gathered(self._scores)):
            means, regions = np.mean([dice for _, dice in scores], axis=0), engine.data_loader.dataset.regions
            by_region = {f"dice_{name.lower()}": float(mean) for name, mean in zip(regions, means, strict=True)}
            engine.state.metrics = {KEY_METRIC: float(means.mean()), **by_region}
