"""Opens a run's folder before the first step, and closes it after the last."""

import logging
import shutil
import textwrap
from abc import ABC, abstractmethod
from typing import Any

import torch
from filelock import FileLock, Timeout
from ignite.engine import Events

from bundles.core.errors import Refusal
from bundles.core.regions import REGIONS
from bundles.finding.case import LazyCases
from bundles.finding.patients import describe_grouping
from bundles.finding.split import Split, with_twins_joined
from bundles.formats.files import PARTIAL_PATTERN, read_json, write_bytes, write_json
from bundles.formats.quoting import quoted
from bundles.models.config import references
from bundles.models.layout import LOGGING_FILE, SPLIT_FILE, TRAINING
from bundles.models.scripts import script_files
from bundles.models.templates.standard import LOGGING
from bundles.runtime.processes import on_first_process, process_count, rank
from bundles.training.cache import CachedCase
from bundles.training.likeness import alike
from bundles.training.run import Run
from bundles.training.trainer import Trainer

logger = logging.getLogger(__name__)


class FolderKeeper(ABC):
    """What training and pre-training share. The abstract methods run on the first process only."""

    def __init__(self, run_folder: Run) -> None:
        self.run = run_folder

    def attach(self, engine: Trainer) -> None:
        engine.add_event_handler(Events.STARTED, self._open)
        engine.add_event_handler(Events.COMPLETED, self._finish)

    def _open(self, engine: Trainer) -> None:
        run = self.run
        run.launch.metadata  # noqa: B018 (it refuses the folder of another bundle)
        items = [*run.training.data, *run.validation.data]  # before a folder is made for a dataset that is not there
        count = len(run.training.data)
        if not count:
            raise Refusal("there are no cases to train on. Add labelled cases.")
        path = run.path  # every process must ask, as the first chooses it for all
        on_first_process(lambda: self._claim(engine))
        entries = on_first_process(lambda: run.training.cache.prepare(items, run.cache_folder))
        run.training.entries, run.validation.entries = entries[:count], entries[count:]
        if isinstance(run.training.data, LazyCases):  # the split is ours, and not one that the caller gave
            self._settle_split(entries)
        if run.kind == TRAINING:
            _check_regions_occur(run)
        on_first_process(run.check_same_cases if on_first_process(lambda: run.has_checkpoint) else self._begin)
        if rank() == 0:
            sizes = len(run.training), len(run.validation)
            logger.info("Training on %d case(s) and validating on %d, into %s", *sizes, path)
            _warn_about(run.training.entries, run.validation.entries)

    def _settle_split(self, entries: list[CachedCase]) -> None:
        """Only now that the scans are read can one brain under two ids be kept from both training and validating."""
        run, entries = self.run, sorted(entries, key=lambda entry: entry.case.id)
        by_id = {entry.case.id: entry for entry in entries}
        stored = on_first_process(lambda: read_json(run.path / SPLIT_FILE) if run.has_checkpoint else None)
        if stored and sorted([*stored["training"], *stored["validation"]]) == list(by_id):
            parts = stored["training"], stored["validation"]  # whatever has been learned about patients since
        else:
            twins = alike([entry.read("signature") for entry in entries])
            cases = with_twins_joined([entry.case for entry in entries], twins)
            if rank() == 0 and (grouping := describe_grouping((case.id, case.patient) for case in cases)):
                logger.info("%s", grouping)
            split = Split(cases, run.split.fold, run.split.seed)
            parts = [case.id for case in split.training], [case.id for case in split.validation]
        run.training.entries, run.validation.entries = ([by_id[case] for case in part] for part in parts)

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
        run.record_start()
        _print_settings(run, engine)

    def _say_how_to_resume(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is KeyboardInterrupt:
            logger.info("\nStopped. To resume, give the same command with --output_dir %s", quoted(self.run.path))

    def _begin(self) -> None:
        run = self.run
        write_json(run.path / SPLIT_FILE, run.cases())
        logging_file = run.launch.root / LOGGING_FILE
        write_bytes(run.path / LOGGING_FILE, logging_file.read_bytes() if logging_file.is_file() else LOGGING.encode())
        for name, content in script_files(run.launch.root).items():
            write_bytes(run.path / name, content)
        self._store_config()

    def _finish(self, engine: Trainer) -> None:
        on_first_process(lambda: self._close(engine))

    def _close(self, engine: Trainer) -> None:
        self._conclude(engine)
        self.run.record_finish()
        if self.run.cache_dir is None:
            shutil.rmtree(self.run.cache_folder)

    @abstractmethod
    def _store_config(self) -> None:
        """Writes the config that is running into the new run's folder."""

    @abstractmethod
    def _conclude(self, engine: Trainer) -> None:
        """Completes the finished run's files, and says what to do with it."""


def _check_regions_occur(run: Run) -> None:
    """A cohort may well have no enhancing tumour. A region that was asked for by name must be there."""
    present = {name for entry in run.training.entries for name in entry.present}
    if absent := [name for name in run.task.regions if name not in present and name not in REGIONS]:
        raise Refusal(
            f"no training case has any {' or '.join(absent)} in its label map, so it cannot be learned. "
            "Check --regions, and that --labels gives it a value."
        )


def _print_settings(run: Run, engine: Trainer) -> None:
    used = references(run.launch.config) - {"amp"}
    values: dict[str, Any] = {name: value for name, value in run.launch.settings.items() if name in used} | {
        "output_dir": run.path,
        "num_workers": engine.crops.num_workers,
        "device": engine.state.device,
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
