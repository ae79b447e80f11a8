"""The component that every config starts with. It knows the whole config as it runs, with overlays and overrides."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.version import Version

from bundles.bundle.bundle import OpenConfig
from bundles.bundle.config import Config, is_literal, needed_for, plain_copy, read_by_others, target_of
from bundles.bundle.fine_tuning import RATE_SETTINGS, chosen_rate, starts_from_segmenter
from bundles.bundle.layout import CHECKPOINT_FILE, CODE_ROOT, FORMAT_VERSION, METADATA_FILE, WEIGHTS_FILE
from bundles.bundle.migrations.format3 import check_can_be_built, from_format_3
from bundles.bundle.monai_call import MonaiCall
from bundles.bundle.scripts import scripts_digest
from bundles.bundle.typos import (
    check_near_misses,
    check_options,
    check_overlays,
    check_run_id,
    refuse_sampling_by_dropout,
)
from bundles.core.errors import Refusal, exit_on_refusal
from bundles.formats.files import digest_of, read_json
from bundles.runtime.devices import checked_device
from bundles.runtime.memory import keep_freed_memory
from bundles.runtime.processes import together
from bundles.settings import checked_settings
from bundles.version import __version__


class Launch:
    """Keeps a checked copy of the config, for a run to store and compare, and runs its engine as a command.

    It changes nothing in MONAI's parser, and building one touches no file.

    Args:
        bundle_id: pairs the config with the folder that holds its weights.
        written_by: the version of this code that the config needs.
        overrides: settings that replace the config's when MONAI Label trains.
        format_version: that of the config.
    """

    def __init__(
        self,
        bundle_root: str | Path,
        bundle_id: str,
        written_by: str,
        overrides: Mapping[str, Any] | None = None,
        format_version: int = 3,
    ) -> None:
        self.root, self.bundle_id = Path(bundle_root).expanduser(), bundle_id
        call = MonaiCall.current()
        self._parser, given = call.parser, dict(call.parser.get()) if call.parser else {}
        self._meta = given.pop("_meta_", {})
        with exit_on_refusal() if call.in_script or call.run_id else nullcontext():
            _check_version(written_by)
        with exit_on_refusal() if call.run_id else nullcontext():
            is_earlier = format_version < FORMAT_VERSION and "train" in given
            self.config: Config = from_format_3(plain_copy(given)) if is_earlier else plain_copy(given)
            self.is_under_label = _is_under_label(self.config, self.root)
            replaced = _epochs_of_trainer(self.config) | dict(overrides or {} if self.is_under_label else {})
            self.settings = _checked(self.config | _paths_in(given) | replaced)
            _check_call(call, self.config, given)
        changed = {name for name, value in self.settings.items() if value != self.config[name]}
        # Ours check their own arguments. Any other component, and any expression, needs the plain values given to it.
        # So does a config of format 3, unless a checkpoint takes the place of all that it would build otherwise.
        resumes = bool(folder := self.settings.get("output_dir")) and Path(str(folder), CHECKPOINT_FILE).is_file()
        self._needs_own_parser = (is_earlier and not resumes) or bool(
            changed & (replaced.keys() | read_by_others(self.config))
        )
        is_automatic = self.config.get("learning_rate", 0) is None and not starts_from_segmenter(self.settings)
        self.config |= self.settings | (
            {"learning_rate": None} if is_automatic and not replaced.get("learning_rate") else {}
        )

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """The metadata of the config's own bundle. MONAI finds a config and its weights separately."""
        place = f"bundle_root ({self.root.absolute()})"
        remedy = "Set --bundle_root to the folder that holds the config's own configs/."
        if not (self.root / METADATA_FILE).is_file():
            raise Refusal(f"{place} is not a bundle: it has no {METADATA_FILE}. {remedy}")
        metadata = read_json(self.root / METADATA_FILE)
        if (found := metadata.get("bundle_id")) != self.bundle_id:
            raise Refusal(
                f"the config belongs to {self.bundle_id}, but {place} is {found or 'another bundle'}. {remedy}"
            )
        return metadata

    def digest(self, *ids: str) -> str:
        """A digest that changes with these entries, with all that they refer to, and with the code that they name."""
        entries = needed_for(self.config, ids, without=("launch", "bundle_root", "device"))
        return digest_of([entries, scripts_digest(self.root), __version__])

    def builder(self, name: str) -> Callable[[], Any]:
        """A function that builds this entry of the config anew."""
        return lambda: self._reopened()[name]

    def run(self, engine: Any) -> None:
        """Runs an engine, or the one with this id. The process is its own, and a refusal ends it with a message."""
        name = engine if isinstance(engine, str) else "train#trainer" if "train" in self.config else "evaluator"
        with exit_on_refusal():
            if self._needs_own_parser:
                engine = self._reopened()[name]
            elif self._parser and engine is name:
                engine = self._parser.get_parsed_content(name)
            with together(engine.state.device):
                keep_freed_memory()
                engine.run()

    def _reopened(self) -> OpenConfig:
        plain = {name: self.settings[name] for name in read_by_others(self.config) & self.settings.keys()}
        return OpenConfig.of(self.root, self.config | plain, self._meta)


def _paths_in(given: Config) -> Config:
    """The settings that came as paths. As text, one that starts with @ would pass for a reference."""
    return {name: value for name, value in given.items() if isinstance(value, Path)}


def _checked(config: Config) -> dict[str, Any]:
    """The settings in their plain form, with the learning rate and the device that they come to."""
    literals = {name: value for name, value in config.items() if is_literal(value)}
    settings = checked_settings(literals)
    if set(RATE_SETTINGS) <= settings.keys():
        settings["learning_rate"] = chosen_rate(*(settings[name] for name in RATE_SETTINGS))
    return settings | ({"device": str(checked_device(literals["device"]))} if "device" in literals else {})


def _check_call(call: MonaiCall, config: Config, given: Config) -> None:
    if call.samples_by_dropout:
        refuse_sampling_by_dropout()
    check_overlays(config)
    check_can_be_built(given)
    if call.run_id:
        check_run_id(config, call.run_id)
        if call.arguments:
            check_options(config, call.arguments)
        check_near_misses(config)


def _epochs_of_trainer(config: Config) -> Config:
    """The `epochs` that the schedule must follow, where a caller such as MONAI Label has set the trainer's own."""
    epochs = config.get("train", {}).get("trainer", {}).get("max_epochs")
    return {"epochs": epochs} if isinstance(epochs, int) else {}


def _is_under_label(config: Config, root: Path) -> bool:
    """Whether MONAI Label is training.

    It passes in a list of cases, a number of epochs, and a loader of one of the bundle's own weight files.
    """
    train = config.get("train", {})
    loaded = [step.get("load_path") for step in train.get("handlers", ()) if target_of(step) == "CheckpointLoader"]
    has_own_weights = any(Path(str(path)).parent == root / WEIGHTS_FILE.parent for path in loaded)
    return has_own_weights and isinstance(train["dataset"].get("data"), list) and bool(_epochs_of_trainer(config))


def _check_version(written_by: str) -> None:
    """Refuses a bundle that is newer than this code. A process imports only one copy of it."""
    if Version(written_by).release[:2] > Version(__version__).release[:2]:
        raise Refusal(
            f"this bundle needs version {written_by} of the shared code, but this process has imported {__version__} "
            f"from {CODE_ROOT}. Upgrade that copy, or run this bundle in a process of its own."
        )
