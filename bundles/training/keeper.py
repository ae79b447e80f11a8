"""Opens a run before its first step, and proves that it is a working bundle after its last."""

import logging
import shlex
import shutil
import textwrap
from importlib.metadata import version
from typing import Any

import torch
from filelock import FileLock, Timeout
from ignite.engine import Events
from monai.bundle import ConfigParser

from bundles.definition.metadata import TESTED_VERSIONS
from bundles.definition.recipes import RECIPES
from bundles.definition.weights import describe_mismatch, training_marks, write_trained_on
from bundles.definition.writer import write_configs
from bundles.errors import Refusal
from bundles.files import PARTIAL_PATTERN, write_bytes, write_json
from bundles.processes import on_first_process, process_count, rank
from bundles.training.cache import CachedCase
from bundles.training.card import model_card
from bundles.training.run import SPLIT_FILE, Run
from bundles.training.trainer import Trainer

logger = logging.getLogger(__name__)


class RunKeeper:
    def __init__(self, run: Run, network: torch.nn.Module) -> None:
        self.run, self.network = run, network

    def attach(self, engine: Trainer) -> None:
        engine.add_event_handler(Events.STARTED, self._open)
        engine.add_event_handler(Events.COMPLETED, self._finish)

    def _open(self, engine: Trainer) -> None:
        run = self.run
        items = [*run.training.data, *run.validation.data]  # before a folder is made for a dataset that is not there
        count = len(run.training.data)
        if not count:
            raise Refusal("there are no cases to train on. Add labelled cases.")
        path = run.path  # every process must ask, as the first chooses it for all
        on_first_process(lambda: self._claim(engine))
        entries = on_first_process(lambda: run.training.cache.prepare(items, run.cache_folder))
        run.training.entries, run.validation.entries = entries[:count], entries[count:]
        on_first_process(run.check_same_cases if on_first_process(lambda: run.has_checkpoint) else self._write_bundle)
        if rank() == 0:
            logger.info("Training on %d case(s) and validating on %d, into %s", count, len(entries) - count, path)
            _warn_about(run.training.entries, run.validation.entries)

    def _claim(self, engine: Trainer) -> None:
        run = self.run
        run.check_folder()
        run.path.mkdir(parents=True, exist_ok=True)
        try:
            engine.cleanup.enter_context(FileLock(run.path / ".lock", timeout=0))
        except Timeout:
            raise Refusal(f"another process is training into {run.path}. Wait, or choose a new output_dir.") from None
        engine.cleanup.push(self._say_how_to_resume)
        for partial in run.path.rglob(PARTIAL_PATTERN):  # left by a kill
            partial.unlink()
        if not run.has_checkpoint:
            run.write_record()
        _print_settings(run, engine)

    def _say_how_to_resume(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is KeyboardInterrupt:
            logger.info(
                "\nStopped. To resume, give the same command with --output_dir %s", shlex.quote(str(self.run.path))
            )

    def _write_bundle(self) -> None:
        run = self.run
        marks = (training_marks(entry.case.patient, entry.fingerprint) for entry in run.training.entries)
        write_json(run.path / SPLIT_FILE, run.split())
        write_trained_on(run.path, run.inherited_marks.union(*marks))
        write_bytes(run.path / "LICENSE", (run.settings.bundle_root / "LICENSE").read_bytes())
        self._describe({})
        described = self._reopened().get_parsed_content("network_def")
        if mismatch := describe_mismatch(described.state_dict(), self.network.state_dict()):
            raise Refusal(
                f"the network is not the one that the settings describe ({mismatch}), so the run could not be "
                "reloaded. Change top-level settings such as --feature_size, and not network_def."
            )

    def _describe(self, scores: dict[str, float]) -> None:
        settings = self.run.bundle_settings()
        versions = {package: version(package).split("+")[0] for package in TESTED_VERSIONS}
        write_configs(self.run.path, settings, versions, scores)
        write_bytes(self.run.path / "docs/README.md", model_card(settings, self.run.split(), scores).encode())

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
        scores = {name: round(value, 4) for name, value in evaluator.state.metrics.items()}
        on_first_process(lambda: self._close(scores, engine.state.best_metric_epoch))

    def _close(self, scores: dict[str, float], epoch: int) -> None:
        run = self.run
        self._describe(scores)
        run.write_record(finished=True)
        if run.settings.cache_dir is None:
            shutil.rmtree(run.cache_folder)
        root, config = shlex.quote(str(run.path)), shlex.quote(str(run.path / "configs/inference.json"))
        logger.info("\nThe run is a bundle, with the weights of epoch %d. To segment with it:", epoch)
        command = f"python -m monai.bundle run inference --bundle_root {root} --config_file {config}"
        logger.info("%s --dataset_dir DATA --output_dir OUT", command)


def _print_settings(run: Run, engine: Trainer) -> None:
    own = set(RECIPES[run.settings.architecture].network_options)
    foreign = {option for recipe in RECIPES.values() for option in recipe.network_options} - own
    values: dict[str, Any] = run.settings.model_dump(mode="json", exclude=foreign | {"amp"}) | {
        "output_dir": run.path,
        "warmup_steps": run.settings.warmup,
        "num_workers": engine.crops.num_workers,
        "device": run.settings.device,
        "precision": engine.amp_kwargs["dtype"] or torch.float32,
        "processes": process_count(),
        "parameters": f"{sum(parameter.numel() for parameter in engine.network.parameters()):,}",
    }
    logger.info("Settings:\n%s", textwrap.indent("\n".join(f"{name}: {value}" for name, value in values.items()), "  "))


def _warn_about(training: list[CachedCase], validation: list[CachedCase]) -> None:
    for entry in (*training, *validation):
        if entry.warnings:
            logger.warning("Warning for %s: %s", entry.case.id, "; ".join(entry.warnings))
    trained = {entry.fingerprint for entry in training}
    if repeated := [entry.case.id for entry in validation if entry.fingerprint in trained]:
        logger.warning("Warning: these validation scans are in training too, under other ids: %s", ", ".join(repeated))
