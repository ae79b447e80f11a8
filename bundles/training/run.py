"""A run's folder: claiming it, and refusing to resume it as something else."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Any

from bundles.definition.settings import PretrainingSettings, TrainingSettings
from bundles.definition.wiring import MACHINE_SETTINGS
from bundles.errors import Refusal
from bundles.files import json_text, read_json, timestamped_folder, write_json
from bundles.processes import on_first_process, process_count
from bundles.training.cache import CachedCases

FORMAT_VERSION = 2  # 1 has fewer settings, whose defaults keep its meaning
RECORD_FILE, SPLIT_FILE, CHECKPOINT_FILE = Path("run.json"), Path("split.json"), Path("checkpoints/last.pt")

# A run may resume on another machine, with its data in another place.
MAY_CHANGE = {"bundle_root", "bundle_id", "dataset_dir", "output_dir", "check_swaps", *MACHINE_SETTINGS}


class Run:
    """Building one touches nothing."""

    def __init__(self, settings: TrainingSettings, training: CachedCases, validation: CachedCases) -> None:
        self.settings, self.training, self.validation = settings, training, validation
        self.started_from: Path | None = None  # the folder of the starting weights, whose history it inherits

    @cached_property
    def path(self) -> Path:
        return (self.settings.output_dir or on_first_process(lambda: timestamped_folder(Path("runs")))).absolute()

    @property
    def kind(self) -> str:
        return "pre-training" if isinstance(self.settings, PretrainingSettings) else "training"

    @property
    def has_checkpoint(self) -> bool:
        return (self.path / CHECKPOINT_FILE).is_file()

    @property
    def cache_folder(self) -> Path:
        return self.settings.cache_dir or self.path / "cache"

    def check_folder(self) -> None:
        """It must be new, empty, or a run with these settings. A run that saved nothing yet may start over."""
        if not (self.path / RECORD_FILE).is_file():
            if self.path.exists() and any(not entry.name.startswith(".") for entry in self.path.iterdir()):
                raise Refusal(f"output_dir ({self.path}) holds other files and is not a run. Choose a new folder.")
            return
        record = read_json(self.path / RECORD_FILE)
        if record["format_version"] > FORMAT_VERSION:
            raise Refusal(f"{self.path} was written by a newer version of this project. Upgrade to resume it.")
        if record["kind"] != self.kind:
            raise Refusal(f"{self.path} holds a {record['kind']}, not a {self.kind}. Choose a new output_dir.")
        if self.has_checkpoint:
            self._check_same_settings(record)
        elif record["finished"]:
            raise Refusal(f"{self.path} is a finished run without its checkpoint. Choose a new output_dir.")

    def _check_same_settings(self, record: dict[str, Any]) -> None:
        before = type(self.settings)(**record["settings"]).model_dump(mode="json") | {"processes": record["processes"]}
        now = self.settings.model_dump(mode="json") | {"processes": process_count()}
        changed = [
            f"{name} {before[name]} (now {now[name]})"
            for name in now
            if before[name] != now[name] and name not in MAY_CHANGE
        ]
        if changed:
            raise Refusal(
                f"{self.path} is a run with other settings: {', '.join(changed)}. "
                "Give the same ones to resume it, or choose a new output_dir."
            )

    def write_record(self, finished: bool = False) -> None:
        settings = self.settings.model_dump(mode="json")
        record = {
            "format_version": FORMAT_VERSION,
            "kind": self.kind,
            "finished": finished,
            "processes": process_count(),
        }
        write_json(self.path / RECORD_FILE, record | {"settings": settings})

    def split(self) -> dict[str, Any]:
        parts = {"training": self.training.entries, "validation": self.validation.entries}
        scans = " ".join(entry.fingerprint for entries in parts.values() for entry in entries)
        return {
            "seed": self.settings.seed,
            "fold": self.settings.fold,
            **{name: [entry.case.id for entry in entries] for name, entries in parts.items()},
            "scans_sha256": hashlib.sha256(scans.encode()).hexdigest(),
        }

    def check_same_cases(self) -> None:
        if read_json(self.path / SPLIT_FILE) != self.split():
            raise Refusal(
                f"{self.path} is a run on other cases or other scans: see its {SPLIT_FILE}. "
                "Give the same dataset to resume it, or choose a new output_dir."
            )

    def bundle_settings(self) -> TrainingSettings:
        """The settings under the run's own id, which pairs its configs with its weights."""
        recipe = self.settings.model_dump(mode="json", exclude=MAY_CHANGE)
        digest = hashlib.sha256(json_text([recipe, self.split()]).encode()).hexdigest()[:12]
        return self.settings.model_copy(update={"bundle_id": f"{self.settings.architecture.lower()}_run_{digest}"})
