"""A run's loss and validation Dice as one picture."""

from pathlib import Path

import pandas as pd
from ignite.engine import Engine, Events
from matplotlib.figure import Figure
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from bundles.cases.labels import REGIONS
from bundles.files import write_bytes
from bundles.processes import rank
from bundles.reports.plots import SERIES_COLOURS, as_png
from bundles.training.progress import BOARD_FOLDER
from bundles.training.run import Run

CURVES_FILE = "curves.png"
LOSS_POINTS = 200


class Curves:
    """Redraws after each validation and at the end, from the TensorBoard log, so a resumed run is drawn whole."""

    def __init__(self, run: Run) -> None:
        self.run = run

    def attach(self, engine: Engine) -> None:
        # Added at the start, so as to follow the handler that writes the log.
        engine.add_event_handler(Events.STARTED, lambda: engine.add_event_handler(Events.EPOCH_COMPLETED, self._draw))

    def _draw(self, engine: Engine) -> None:
        if rank() == 0 and (engine.state.metrics or engine.state.epoch == engine.state.max_epochs):
            write_bytes(self.run.path / CURVES_FILE, as_png(curves(self.run.path)))


def curves(run: Path) -> Figure:
    board = EventAccumulator(str(run / BOARD_FOLDER), {"scalars": 0}).Reload()

    def series(tag: str) -> pd.Series:
        events = board.Scalars(tag) if tag in board.Tags()["scalars"] else []
        return pd.Series({event.step: event.value for event in events}, dtype=float).sort_index()

    figure = Figure((9, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True)
    loss = series("train/loss")
    left.plot(loss.rolling(max(1, len(loss) // LOSS_POINTS)).mean(), color="black", linewidth=1)
    left.set(title="Training loss", xlabel="Step")
    for region, colour in zip(REGIONS, SERIES_COLOURS, strict=False):
        right.plot(series(f"validation/dice_{region.lower()}"), marker="o", color=colour, label=region)
    right.set(title="Validation Dice", xlabel="Step", ylim=(0, 1))
    right.legend(loc="lower right")
    return figure
