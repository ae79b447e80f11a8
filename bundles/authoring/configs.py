"""Writes the shipped bundles' configs and model cards: `python -m bundles.authoring.configs`."""

from pathlib import Path
from typing import Any

from bundles.authoring.cards import shipped_card, shipped_metadata
from bundles.formats.files import read_json, write_bytes
from bundles.models.layout import CARD_FILE, LOGGING_FILE, METADATA_FILE, PROVENANCE_FILE
from bundles.models.metadata import TESTED_VERSIONS, metadata
from bundles.models.stored import write_configs
from bundles.models.templates.recipes import RECIPES, Recipe
from bundles.models.templates.standard import LOGGING, standard_configs


def write_shipped(root: Path, recipe: Recipe, provenance: dict[str, Any]) -> None:
    """inference.json takes the settings that the weights were trained and measured with."""
    configs = standard_configs(recipe)
    configs["inference.json"] |= provenance["settings"]
    described = metadata(configs["train.json"] | provenance["settings"], TESTED_VERSIONS, {})
    write_configs(root, configs | {METADATA_FILE.name: described | shipped_metadata(provenance)})
    write_bytes(root / LOGGING_FILE, LOGGING.encode())
    write_bytes(root / CARD_FILE, shipped_card(recipe, provenance).encode())


if __name__ == "__main__":
    for each in RECIPES.values():
        write_shipped(each.folder, each, read_json(each.folder / PROVENANCE_FILE))
