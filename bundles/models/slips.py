"""Slips that `monai.bundle run` and MONAI Label let through without a word."""

import argparse
import difflib
import logging
import re
import sys

from fire.parser import DefaultParseValue
from monai.bundle import ConfigParser

from bundles.core.errors import Refusal
from bundles.models.callers import callers_in
from bundles.models.config import Config, is_literal, references, target_of
from bundles.models.settings import SETTINGS, ZOO_SETTINGS, refuse_unknown

logger = logging.getLogger(__name__)

RUN_OPTIONS = (
    "run_id",
    "init_id",
    "final_id",
    "meta_file",
    "config_file",
    "logging_file",
    "args_file",
    "workflow_type",
)
TRACKING_IDS = ("tracking", "tracking_uri", "experiment_name", "run_name", "save_execute_config", "is_not_rank0")
INFERENCE_OVERLAYS = {"evaluating": "evaluate.json", "explaining": "explain.json"}
NEAR_MISS = 0.8  # likeness of two names


def check_run_id(config: Config, run_id: str) -> None:
    """MONAI builds whatever part of a config is named, and reports success."""
    part = config.get(re.split("#|::", run_id)[0])
    if isinstance(part, dict) and (not target_of(part) or target_of(part).startswith(("bundles.", "shared_networks."))):
        names = [name for name, value in config.items() if value == "@run"]
        raise Refusal(f"{run_id} is a part of the config, and runs nothing. Did you mean `run {names[-1]}`?")


def check_overlays(config: Config) -> None:
    """Refuses an overlay of inference.json on a training config, which is how zoo bundles evaluate. Here it trains."""
    for run_id, overlay in INFERENCE_OVERLAYS.items():
        if "train" in config and config.get(run_id) == "@run":
            raise Refusal(
                f"{overlay} lies over inference.json, and over a training config it would start a training. Run: "
                f"python -m monai.bundle run {run_id} --config_file \"['configs/inference.json','configs/{overlay}']\" "
                "--dataset_dir DATA --output_dir OUT"
            )


def check_not_sampling_by_dropout() -> None:
    """MONAI Label would take the values of our label maps for probabilities, and rank cases by nonsense."""
    if any(variables.get("dropout") for variables in callers_in("monailabel.tasks.infer.bundle")):
        raise Refusal(
            "MONAI Label's epistemic_model cannot rank cases with this bundle, so start the server without it. "
            "To find the least certain cases, sort the volumes.csv of python -m bundles segment by confidence."
        )


def check_near_misses(config: Config) -> None:
    """An entry that nothing uses is harmless, unless it was meant to be a setting."""
    used = references(config)
    for name in config.keys() - used - SETTINGS.keys():
        is_near = name in ZOO_SETTINGS or difflib.get_close_matches(name, used & SETTINGS.keys(), cutoff=NEAR_MISS)
        if is_literal(config[name]) and is_near:
            refuse_unknown([name], used)


def check_command_line(config: Config) -> None:
    """Every option must be in one of the config files, or be referred to by another option."""
    main = sys.modules["__main__"].__spec__
    if not main or main.name != "monai.bundle.__main__":
        return
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config_file", "--config-file", type=DefaultParseValue)
    parser.add_argument("--args_file", "--args-file")
    given, others = parser.parse_known_args(sys.argv[1:])
    from_file = ConfigParser.load_config_file(given.args_file) if given.args_file else {}
    if not (config_file := given.config_file or from_file.get("config_file")):
        return
    flags = (match[1].replace("-", "_") for other in others if (match := re.match(r"--?\+?([a-zA-Z][\w-]*)", other)))
    names = [*flags, *(re.split(r"#|::", key.lstrip("+"))[0] for key in from_file)]
    known = [*ConfigParser.load_config_files(config_file), *references(config), *RUN_OPTIONS, *TRACKING_IDS]
    refuse_unknown(names, [*known, "imports", "initialize", "finalize"])
    warn_of_unused(names, config)


def warn_of_unused(names: list[str], config: Config) -> None:
    """Launch reads fine_tuning_rate without a reference."""
    for name in sorted((SETTINGS.keys() & names) - references(config) - {"fine_tuning_rate"}):
        logger.warning("Warning: --%s changes nothing, as the part of the config that used it was replaced", name)
