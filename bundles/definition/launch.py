"""Launching a config, and the mistakes in that which `monai.bundle run` lets through."""

import argparse
import difflib
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fire.parser import DefaultParseValue
from ignite.engine import Engine, Events
from monai.bundle import ConfigParser, ConfigWorkflow

from bundles.definition.metadata import METADATA_FILE
from bundles.definition.settings import Settings
from bundles.errors import Refusal
from bundles.files import read_json

RUN_OPTIONS = (
    *("run_id", "init_id", "final_id", "meta_file", "config_file", "logging_file", "args_file", "workflow_type"),
    *("tracking", "tracking_uri", "experiment_name", "run_name", "save_execute_config"),
)


def open_bundle(root: Path, configs: list[str], **settings: Any) -> ConfigWorkflow:
    """What `monai.bundle run` builds, ready to run."""
    files = [str(root / "configs" / name) for name in configs]
    kind = "train" if "train" in configs[0] else "infer"
    settings.setdefault("bundle_root", root)
    workflow = ConfigWorkflow(files, workflow_type=kind, **settings)
    workflow.initialize()
    return workflow


def parse_bundle(root: Path, *overlays: str, **settings: Any) -> ConfigParser:
    """A bundle's inference.json, to take components from. `settings` need not have existed when it was written."""
    parser = ConfigParser()
    parser.read_config([root / "configs" / name for name in ("inference.json", *overlays)])
    parser["settings"] = parser["settings"] | settings | {"bundle_root": root}
    return parser


class LaunchCheck:
    """Refuses a misspelt setting, and a config that is run against another bundle's folder."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self)

    def __call__(self) -> None:
        main = sys.modules["__main__"].__spec__
        if main and main.name == "monai.bundle.__main__":
            check_option_names(sys.argv[1:])
        root = self.settings.bundle_root
        remedy = "Set --bundle_root to the folder that holds the config's own configs/."
        if not (root / METADATA_FILE).is_file():
            raise Refusal(f"bundle_root ({root.absolute()}) is not a bundle: it has no {METADATA_FILE}. {remedy}")
        if (found := read_json(root / METADATA_FILE).get("bundle_id")) != self.settings.bundle_id:
            raise Refusal(
                f"the config belongs to {self.settings.bundle_id}, but bundle_root ({root.absolute()}) "
                f"is {found or 'another bundle'}. {remedy}"
            )


def check_option_names(arguments: list[str]) -> None:
    """MONAI never shows a component the merged config, so this reads the command line again."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config_file", "--config-file", type=DefaultParseValue)
    parser.add_argument("--args_file", "--args-file")
    given, others = parser.parse_known_args(arguments)
    from_file = ConfigParser.load_config_file(given.args_file) if given.args_file else {}
    if not (config_file := given.config_file or from_file.get("config_file")):
        return
    known = [*ConfigParser.load_config_files(config_file), *RUN_OPTIONS, "initialize", "finalize"]
    flags = (match[1].replace("-", "_") for other in others if (match := re.match(r"--?\+?([a-zA-Z][\w-]*)", other)))
    refuse_unknown([*flags, *(re.split(r"#|::", key.lstrip("+"))[0] for key in from_file)], known)


def refuse_unknown(names: Iterable[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            nearest = difflib.get_close_matches(name, known, n=1)
            hint = f"Did you mean --{nearest[0]}?" if nearest else "The settings are at the top of the config."
            raise Refusal(f"--{name} is not a setting of this command. {hint}")
