"""Makes a training run a bundle, and proves it by scoring the validation cases through the run's own configs."""

import logging
import shlex
from importlib.metadata import version
from pathlib import Path

import torch

from bundles.definition.launch import parse_bundle
from bundles.definition.metadata import CARD_FILE, DATA_LICENCE_FILE, TESTED_VERSIONS
from bundles.definition.weights import describe_mismatch, read_trained_on, training_marks, write_trained_on
from bundles.definition.writer import write_configs
from bundles.errors import Refusal
from bundles.files import write_bytes
from bundles.training.card import model_card
from bundles.training.keeper import FolderKeeper
from bundles.training.run import Run
from bundles.training.trainer import Trainer

logger = logging.getLogger(__name__)


class RunKeeper(FolderKeeper):
    def __init__(self, run: Run, network: torch.nn.Module) -> None:
        super().__init__(run)
        self.network = network
        self._scores: dict[str, float] = {}

    def _begin(self) -> None:
        super()._begin()
        run = self.run
        marks = (training_marks(entry.case.patient, entry.fingerprint) for entry in run.training.entries)
        write_trained_on(run.path, (read_trained_on(run.started_from) if run.started_from else set()).union(*marks))
        if run.started_from and (terms := run.started_from / DATA_LICENCE_FILE).is_file():
            write_bytes(run.path / DATA_LICENCE_FILE, terms.read_bytes())
        write_bytes(run.path / "LICENSE", (run.settings.bundle_root / "LICENSE").read_bytes())
        self._describe()
        described = parse_bundle(run.path, device="cpu").get_parsed_content("network_def")
        if mismatch := describe_mismatch(described.state_dict(), self.network.state_dict()):
            raise Refusal(
                f"the network is not the one that the settings describe ({mismatch}), so the run could not be "
                "reloaded. Change top-level settings such as --feature_size, and not network_def."
            )

    def _describe(self) -> None:
        settings = self.run.bundle_settings()
        versions = {package: version(package).split("+")[0] for package in TESTED_VERSIONS}
        write_configs(self.run.path, settings, versions, self._scores)
        write_bytes(self.run.path / CARD_FILE, model_card(settings, self.run.split(), self._scores).encode())

    def _finish(self, engine: Trainer) -> None:
        self._scores = validation_scores(self.run, self.run.path, self.run.path)
        super()._finish(engine)

    def _farewell(self, engine: Trainer) -> None:
        self._describe()
        root, config = (shlex.quote(str(path)) for path in (self.run.path, self.run.path / "configs/inference.json"))
        epoch = engine.state.best_metric_epoch
        logger.info("\nThe run is a bundle, with the weights of epoch %d. To segment with it:", epoch)
        command = f"python -m monai.bundle run inference --bundle_root {root} --config_file {config}"
        logger.info("%s --dataset_dir DATA --output_dir OUT", command)


def validation_scores(run: Run, bundle: Path, output_dir: Path) -> dict[str, float]:
    """What `evaluating` gives for a bundle on the run's validation cases. It writes scores and no masks."""
    carried = {name: getattr(run.settings, name) for name in ("labels", "check_swaps", "device", "amp")}
    parser = parse_bundle(bundle, "evaluate.json", output_dir=output_dir, **carried)
    parser.update(
        {"cases": [entry.case for entry in run.validation.entries], "handlers": ["@weights_loader", "@scorer"]}
    )
    evaluator = parser.get_parsed_content("evaluator")
    evaluator.run()
    return {name: round(value, 4) for name, value in evaluator.state.metrics.items()}
