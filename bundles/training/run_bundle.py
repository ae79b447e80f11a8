"""Makes a training run a bundle, and proves it by scoring the validation cases through the run's own configs."""

import logging
import shlex
from importlib.metadata import version

import torch
from monai.bundle import ConfigParser

from bundles.definition.metadata import TESTED_VERSIONS
from bundles.definition.weights import describe_mismatch, training_marks, write_trained_on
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
        write_trained_on(run.path, run.inherited_marks.union(*marks))
        write_bytes(run.path / "LICENSE", (run.settings.bundle_root / "LICENSE").read_bytes())
        self._describe()
        described = self._reopened().get_parsed_content("network_def")
        if mismatch := describe_mismatch(described.state_dict(), self.network.state_dict()):
            raise Refusal(
                f"the network is not the one that the settings describe ({mismatch}), so the run could not be "
                "reloaded. Change top-level settings such as --feature_size, and not network_def."
            )

    def _describe(self) -> None:
        settings = self.run.bundle_settings()
        versions = {package: version(package).split("+")[0] for package in TESTED_VERSIONS}
        write_configs(self.run.path, settings, versions, self._scores)
        write_bytes(self.run.path / "docs/README.md", model_card(settings, self.run.split(), self._scores).encode())

    def _reopened(self) -> ConfigParser:
        """The run as `evaluating` sees it, on the validation cases, writing scores and no masks."""
        run, parser = self.run, ConfigParser()
        parser.read_config([run.path / "configs/inference.json", run.path / "configs/evaluate.json"])
        carried = {name: getattr(run.settings, name) for name in ("labels", "check_swaps", "device", "amp")}
        cases = [entry.case for entry in run.validation.entries]
        wiring = {"cases": cases, "handlers": ["@weights_loader", "@scorer"]}
        parser.update(carried | wiring | {"bundle_root": run.path, "output_dir": run.path})
        return parser

    def _finish(self, engine: Trainer) -> None:
        evaluator = self._reopened().get_parsed_content("evaluator")
        evaluator.run()
        self._scores = {name: round(value, 4) for name, value in evaluator.state.metrics.items()}
        super()._finish(engine)

    def _farewell(self, engine: Trainer) -> None:
        self._describe()
        root, config = (shlex.quote(str(path)) for path in (self.run.path, self.run.path / "configs/inference.json"))
        epoch = engine.state.best_metric_epoch
        logger.info("\nThe run is a bundle, with the weights of epoch %d. To segment with it:", epoch)
        command = f"python -m monai.bundle run inference --bundle_root {root} --config_file {config}"
        logger.info("%s --dataset_dir DATA --output_dir OUT", command)
