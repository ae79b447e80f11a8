"""The handler that draws a run's curves."""

from ignite.engine import Engine, Events

from bundles.formats.files import write_bytes
from bundles.reports.curves import curves
from bundles.reports.plots import as_png
from bundles.runtime.processes import rank
from bundles.training.progress import BOARD_FOLDER
from bundles.training.run import Run

CURVES_FILE = "curves.png"


class Curves:
    """Redraws after each validation and at the end, from the TensorBoard log, so a resumed run is drawn whole."""

    def __init__(self, run_folder: Run) -> None:
        self.run = run_folder

    def attach(self, engine: Engine) -> None:
        # Added at the start, so as to follow the handler that writes the log.
        engine.add_event_handler(Events.STARTED, lambda: engine.add_event_handler(Events.EPOCH_COMPLETED, self._draw))

    def _draw(self, engine: Engine) -> None:
        if rank() == 0 and (engine.state.metrics or engine.state.epoch == engine.state.max_epochs):
            write_bytes(
                self.run.path / CURVES_FILE, as_png(curves(self.run.path / BOARD_FOLDER, self.run.task.regions))
            )
