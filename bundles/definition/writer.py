"""Writes configs/ for both bundles and for every run. `python -m bundles.definition.writer` renews the bundles'."""

from collections.abc import Mapping
from pathlib import Path

from bundles.definition.inference_configs import evaluate_overlay, explain_overlay, inference_config
from bundles.definition.metadata import CARD_FILE, METADATA_FILE, TESTED_VERSIONS, metadata
from bundles.definition.recipes import RECIPES, Recipe
from bundles.definition.settings import TrainingSettings
from bundles.definition.shipped import PROVENANCE_FILE, shipped_card, shipped_metadata
from bundles.definition.training_configs import multi_gpu_overlay, pretrain_config, train_config
from bundles.files import read_json, write_bytes, write_json

LOGGING = """\
[loggers]
keys=root,bundles

[handlers]
keys=console

[formatters]
keys=plain

[logger_root]
level=WARNING
handlers=console

[logger_bundles]
level=INFO
handlers=
qualname=bundles

[handler_console]
class=StreamHandler
formatter=plain
args=(sys.stdout,)

[formatter_plain]
format=%(message)s
"""


def write_configs(
    root: Path,
    settings: TrainingSettings,
    versions: Mapping[str, str] = TESTED_VERSIONS,
    scores: Mapping[str, float] | None = None,
) -> None:
    recipe = RECIPES[settings.architecture]
    configs = {
        "train.json": train_config(settings),
        "paper.json": recipe.paper,
        "multi_gpu_train.json": multi_gpu_overlay(),
        "inference.json": inference_config(settings),
        "evaluate.json": evaluate_overlay(),
        "explain.json": explain_overlay(),
        METADATA_FILE.name: metadata(settings, versions, scores or {}),
    }
    if recipe.pretraining:
        configs["pretrain.json"] = pretrain_config(settings)
    for name, config in configs.items():
        write_json(root / "configs" / name, config)
    write_bytes(root / "configs/logging.conf", LOGGING.encode())


def write_shipped(root: Path, recipe: Recipe) -> None:
    """A shipped bundle's configs and model card, with what was measured on its weights."""
    write_configs(root, recipe.settings())
    provenance = read_json(recipe.folder / PROVENANCE_FILE)
    write_json(root / METADATA_FILE, read_json(root / METADATA_FILE) | shipped_metadata(provenance))
    write_bytes(root / CARD_FILE, shipped_card(recipe, provenance).encode())


if __name__ == "__main__":
    for recipe in RECIPES.values():
        write_shipped(recipe.folder, recipe)
