"""Rewrites a run or a bundle of format 1 or 2 in place. What it replaces is kept in format_N/."""

import shutil
from pathlib import Path
from typing import Any

from bundles.core.errors import Refusal
from bundles.formats.files import read_json, write_bytes, write_json
from bundles.models.config import Config
from bundles.models.layout import (
    CODE_PACKAGES,
    CONFIG_OF_KIND,
    CONFIGS_FOLDER,
    FORMAT_VERSION,
    LOGGING_FILE,
    MAIN_CONFIGS,
    METADATA_FILE,
    OVERLAYS,
    PRETRAINING,
    RECORD_FILE,
    code_files,
)
from bundles.models.migrations.configs import OLD_NETWORK, converted, format_of, migrated
from bundles.models.stored import portable, recipe_of, under_id, write_configs
from bundles.models.templates.recipes import RECIPES
from bundles.models.templates.standard import LOGGING, standard_configs

UNFINISHED_MARK = "upgrading"


def read_record(root: Path) -> dict[str, Any]:
    """run.json, with the recipe that an old one lacks. Its format_version stays until it is upgraded."""
    record = read_json(root / RECORD_FILE)
    if record["format_version"] > FORMAT_VERSION:
        raise Refusal(f"{root} was written by a newer version of this project. Install that version.")
    if record["format_version"] == FORMAT_VERSION:
        return record
    config = _config_that_ran(root, record)
    return record | {"recipe": recipe_of(config) if config else {}, "scripts": None}


def _config_that_ran(root: Path, record: dict[str, Any]) -> Config | None:
    settings = OLD_NETWORK | record["settings"]
    if record["kind"] == PRETRAINING:  # which stored no config
        standard = standard_configs(RECIPES[settings["architecture"]])["pretrain.json"]
        config: Config | None = under_id(standard, settings["bundle_id"])
        settings = {"use_muon": False} | settings | {"tumour_share": standard["tumour_share"]}  # it has no labels
    else:
        config = migrated(_stored_configs(root)).get("train.json")
    return config and config | {name: value for name, value in settings.items() if name in config}


def _stored_configs(root: Path) -> dict[str, Config]:
    paths = (root / CONFIGS_FOLDER / name for name in (*MAIN_CONFIGS, *OVERLAYS, METADATA_FILE.name))
    return {path.name: read_json(path) for path in paths if path.is_file()}


def upgrade(root: Path) -> Path | None:
    """Returns the folder of the old files, or None if there was nothing to do. A killed upgrade can be repeated."""
    kept = next((mark.parent for mark in root.glob(f"format_*/{UNFINISHED_MARK}")), None) or _keep_old_files(root)
    if kept is None:
        return None
    configs = migrated(_stored_configs(kept))
    for path in (kept / CONFIGS_FOLDER).glob("*.json"):
        if path.name not in configs and b"@settings." in path.read_bytes():  # an overlay of the user's
            configs[path.name] = converted(read_json(path))
    record = read_record(kept) if (kept / RECORD_FILE).is_file() else None
    if record and record["kind"] == PRETRAINING and (config := _config_that_ran(kept, record)):
        configs = {CONFIG_OF_KIND[PRETRAINING]: portable(config)}
        configs[METADATA_FILE.name] = {"bundle_id": config["launch"]["bundle_id"]}
        write_bytes(root / LOGGING_FILE, LOGGING.encode())
    write_configs(root, configs)
    if (kept / "bundles/version.py").is_file():  # an archive, whose copy of the code cannot run the new configs
        current = code_files()
        for package in CODE_PACKAGES:
            shutil.rmtree(root / package, ignore_errors=True)
        for name, content in current.items():
            write_bytes(root / name, content)
    if record:
        write_json(root / RECORD_FILE, record | {"format_version": FORMAT_VERSION})
    (kept / UNFINISHED_MARK).unlink()
    return kept


def _keep_old_files(root: Path) -> Path | None:
    has_record, configs = (root / RECORD_FILE).is_file(), _stored_configs(root)
    if not has_record and not configs:
        raise Refusal(f"{root} is neither a run nor a bundle. Name the folder that holds configs/ or {RECORD_FILE}.")
    version = read_record(root)["format_version"] if has_record else format_of(configs)
    if version == FORMAT_VERSION:
        return None
    kept, partial = root / f"format_{version}", root / ".upgrading"
    if kept.exists():
        raise Refusal(f"{kept} is in the way of the old files. Move it.")
    shutil.rmtree(partial, ignore_errors=True)
    write_bytes(partial / UNFINISHED_MARK, b"")
    for path in (root / name for name in (RECORD_FILE, CONFIGS_FOLDER, *CODE_PACKAGES)):
        if path.exists():
            (shutil.copytree if path.is_dir() else shutil.copy)(path, partial / path.name)
    return partial.rename(kept)
