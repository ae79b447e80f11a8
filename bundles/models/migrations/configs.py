"""The configs of formats 1 and 2, in which every component read its arguments from one `settings` object.

The wiring is replaced by today's. The settings, and the parts that users edit, are carried over.
"""

import re
from typing import Any, NoReturn

from bundles.models.config import Config, component, is_literal, references, settings_first, target_of
from bundles.models.layout import FORMAT_VERSION, MAIN_CONFIGS, METADATA_FILE
from bundles.models.metadata import TESTED_VERSIONS, version_entries
from bundles.models.settings import SETTINGS
from bundles.models.templates import parts, training
from bundles.models.templates.recipes import RECIPES, recipe_for
from bundles.models.templates.standard import standard_configs

WIRING = (
    *("settings", "network", "cases", "split", "cache", "run_folder", "train", "validate", "dataset", "dataloader"),
    *("output_folder", "weights_loader", "reporter", "scorer", "handlers", "evaluator"),
    *("run", "training", "pretraining", "inference"),
)
ARGUMENTS = {"warmup": "min(@warmup_steps, @total_steps // 10)"}  # the one that was no top-level entry
OLD_NETWORK: Config = {"head_width": None, "use_detail_path": False}  # format 1 had no setting for these


def refuse_old_config(bundle_root: object = ".", **_: object) -> NoReturn:
    """What an old config calls first, when MONAI runs it directly."""
    raise SystemExit(
        "Error: this config was written by an earlier version. Rewrite it once with: python -m bundles upgrade "
        f"{'RUN' if bundle_root == '.' else bundle_root}"
    )


inference_settings = training_settings = pretraining_settings = refuse_old_config


def is_old(config: Config) -> bool:
    return target_of(config.get("settings")).endswith("_settings")


def format_of(configs: dict[str, Config]) -> int:
    old = [config["settings"] for config in configs.values() if is_old(config)]
    return FORMAT_VERSION if not old else 2 if "written_by" in old[0] else 1


def migrated(configs: dict[str, Config]) -> dict[str, Config]:
    """A bundle's configs and metadata, by file name, in today's format."""
    if format_of(configs) == FORMAT_VERSION:
        return configs
    identity = next(config["settings"] for config in configs.values() if is_old(config))
    new = standard_configs(RECIPES[identity["architecture"]])
    for name, old in configs.items():
        if name in MAIN_CONFIGS:
            new[name] = _main(old, new[name], configs.get("inference.json", {}))
        elif name == "paper.json":
            new[name] = old
        elif name in new:
            new[name] |= {key: value for key, value in old.items() if key in SETTINGS}
    metadata = configs[METADATA_FILE.name]
    # An archive of it will carry today's code, which needs more packages.
    packages = version_entries(TESTED_VERSIONS)["required_packages_version"] | metadata["required_packages_version"]
    new[METADATA_FILE.name] = metadata | {"required_packages_version": packages}
    return new


def _main(old: Config, standard: Config, inference: Config) -> Config:
    config = standard | {name: converted(value) for name, value in old.items() if name not in WIRING}
    config["launch"]["bundle_id"] = old["settings"]["bundle_id"]
    config["network_def"] = parts.after_launch(config["network_def"])
    if recipe_for(config["network_def"]):
        config["network_def"] |= parts.CHANNELS
    if "train" in old:
        config["preprocessing"] = converted(old["cache"]["transform"])
        config["train"]["preprocessing"] = converted(old["train"]["preprocessing"])
        config["train"]["handlers"] += _users_handlers(old["train"]["handlers"])
    else:
        config["handlers"] += _users_handlers(old["handlers"])
    if "validate" in old:
        config |= dict.fromkeys(("deep_supervision", *training.SKIP_SETTINGS), 0.0)
        config["inferer"] = converted(old["validate"]["inferer"])
        config["postprocessing"] = converted(inference["postprocessing"])
        config["validate"]["handlers"] += _users_handlers(old["validate"]["handlers"])
    used = references(config) | parts.TRACKING_DEFAULTS.keys()
    return settings_first(
        {name: value for name, value in config.items() if name in used or name in old or not is_literal(value)}
    )


def _users_handlers(handlers: list[Any]) -> list[Any]:
    ours = ("bundles.", "monai.handlers.LrScheduleHandler")
    return [
        converted(handler)
        for handler in handlers
        if not target_of(handler).startswith(ours) and str(handler).removeprefix("@") not in WIRING
    ]


def converted(value: Any) -> Any:
    """One part of an old config, with today's references, names and arguments."""
    if isinstance(value, str):
        text = re.sub(r"@settings\.(\w+)", lambda match: ARGUMENTS.get(match[1], f"@{match[1]}"), value)
        return text[1:] if text != value and re.fullmatch(r"\$@\w+", text) else text
    if isinstance(value, list):
        return [converted(each) for each in value]
    if not isinstance(value, dict):
        return value
    return _component({key: converted(each) for key, each in value.items()})


def _component(old: Config) -> Config:
    match target_of(old):
        case "bundles.LoadScand":
            return parts.LOAD.copy()
        case "bundles.RegionLoss":
            return component("DiceFocalLoss", **training.DICE, squared_pred=old.get("squared_dice", False))
        case "bundles.build_optimiser":
            kept = {name: value for name, value in old.items() if name != "feature_size"}
            return kept | {"muon_limit": "$4 * @feature_size"}
        case "bundles.BrainInferer":
            return {"_target_": old["_target_"]} | old | {"tta": old.get("tta", "@tta")}
        case "bundles.RandPosed":
            return component("bundles.RandPosed", keys=training.KEYS, prob=old["share"])
        case "bundles.RandScannerd":
            return component("bundles.RandFormat2Scannerd", keys="image", prob=old["share"])
        case "bundles.RandDropSequenced":
            return component("bundles.RandDropSequenced", keys="image", prob=old["share"])
        case "bundles.PretextViewsd":
            return old | {"keys": "image"}
        case "bundles.DropSpecksd":
            return old | {"keys": "pred"}
        case "bundles.RestoreLabelMapd":
            return component("bundles.ToLabelMapd", keys="pred")
        case "monai.transforms.Compose":
            return old | {"_target_": "Compose", "transforms": _with_undoing(old["transforms"])}
    return old


def _with_undoing(steps: list[Any]) -> list[Any]:
    on_working_grid = ("bundles.DropSpecksd", "bundles.ToLabelMapd")
    first = next((place for place, step in enumerate(steps) if target_of(step) in on_working_grid), None)
    return steps if first is None else [*steps[:first], parts.UNDO.copy(), *steps[first:]]
