"""Writes configs/ for both bundles and for every run. `python -m bundles.definition.writer` renews the bundles'."""

from collections.abc import Mapping
from pathlib import Path

from bundles.definition.configs import evaluate_overlay, inference_config, multi_gpu_overlay, train_config
from bundles.definition.metadata import METADATA_FILE, TESTED_VERSIONS, metadata
from bundles.definition.recipes import RECIPES
from bundles.definition.settings import TrainingSettings
from bundles.files import json_text, write_bytes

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
    configs = {
        "train.json": train_config(settings),
        "paper.json": RECIPES[settings.architecture].paper,
        "multi_gpu_train.json": multi_gpu_overlay(),
        "inference.json": inference_config(settings),
        "evaluate.json": evaluate_overlay(),
        METADATA_FILE.name: metadata(settings, versions, scores or {}),
    }
    for name, text in (
        {name: json_text(config) for name, config in configs.items()} | {"logging.conf": LOGGING}
    ).items():
        write_bytes(root / "configs" / name, text.encode())


if __name__ == "__main__":
    for recipe in RECIPES.values():
        write_configs(recipe.folder, recipe.settings())
