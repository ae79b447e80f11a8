"""The component that every config starts with. It knows the whole config as it runs, with overlays and overrides."""

from collections.abc import Mapping
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser, ConfigWorkflow
from packaging.version import Version

from bundles.core.errors import Refusal, exit_on_refusal
from bundles.formats.files import digest_of, read_json
from bundles.models.callers import caller_of, callers_in
from bundles.models.config import Config, is_literal, needed_for, plain_copy
from bundles.models.fine_tuning import fine_tuning_settings
from bundles.models.layout import CODE_ROOT, METADATA_FILE
from bundles.models.scripts import scripts_digest
from bundles.models.settings import checked_settings
from bundles.models.slips import (
    check_command_line,
    check_near_misses,
    check_not_sampling_by_dropout,
    check_overlays,
    check_run_id,
)
from bundles.runtime.devices import checked_device
from bundles.runtime.memory import keep_freed_memory
from bundles.runtime.processes import together
from bundles.version import __version__

MAX_EPOCHS = "train#trainer#max_epochs"


class Launch:
    """Checks the settings, and hands their plain form to all that refers to them. Building one touches no file.

    Args:
        bundle_id: pairs the config with the folder that holds its weights.
        written_by: the version of this code that the config needs.
        overrides: settings that replace the config's.
    """

    def __init__(
        self, bundle_root: str | Path, bundle_id: str, written_by: str, overrides: Mapping[str, Any] | None = None
    ) -> None:
        parser: ConfigParser = caller_of(ConfigParser.get_parsed_content)
        workflow: ConfigWorkflow | None = caller_of(ConfigWorkflow.run)
        if workflow and workflow.parser is not parser:  # a run is opening another config
            workflow = None
        self.config: Config = plain_copy({**parser.get(), **(overrides or {})})
        del self.config[parser.meta_key]
        if isinstance(epochs := parser.get(MAX_EPOCHS), int):  # MONAI Label sets that, and not `epochs`
            self.config["epochs"], self.config["train"]["trainer"]["max_epochs"] = epochs, "@epochs"
        with exit_on_refusal() if callers_in("monai.bundle.scripts") else nullcontext():  # load would bury the reason
            _check_version(written_by)
        with exit_on_refusal() if workflow else nullcontext():
            check_not_sampling_by_dropout()
            check_overlays(self.config)
            self.settings = self._checked(parser)
            if workflow:
                check_run_id(self.config, workflow.run_id)
                check_command_line(self.config)
                check_near_misses(self.config)
        self.config |= self.settings
        parser.ref_resolver.resolved_content.update(self.settings)
        self.root, self.bundle_id = Path(bundle_root).expanduser(), bundle_id

    def _checked(self, parser: ConfigParser) -> dict[str, Any]:
        literals = {name: value for name, value in self.config.items() if is_literal(value)}
        literals |= {name: str(value) for name, value in parser.get().items() if isinstance(value, Path)}
        device = {"device": str(checked_device(literals["device"]))} if "device" in literals else {}
        settings = checked_settings(literals)
        return settings | fine_tuning_settings(settings) | device

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """That of the config's own bundle. MONAI finds a config and its weights separately, and would mix them up."""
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
        """Changes with these entries, with all that they refer to, and with the code that they name."""
        entries = needed_for(self.config, ids, without=("launch", "bundle_root", "device"))
        return digest_of([entries, scripts_digest(self.root), __version__])

    def run(self, engine: Any) -> None:
        """Runs an engine as a command: the process is its own, and a refusal ends it with a message."""
        with exit_on_refusal(), together(engine.state.device):
            keep_freed_memory()
            engine.run()


def _check_version(written_by: str) -> None:
    """Any version opens earlier bundles. A process imports only one copy, so a later bundle may meet it."""
    if Version(written_by).release[:2] > Version(__version__).release[:2]:
        raise Refusal(
            f"this bundle needs version {written_by} of the shared code, but this process has imported {__version__} "
            f"from {CODE_ROOT}. Upgrade that copy, or run this bundle in a process of its own."
        )
