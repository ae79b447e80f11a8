"""What changes when a training starts from a trained segmenter, and not from a pre-training or from nothing."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bundles.models.layout import PRETRAINED_FILE
from bundles.models.templates.recipes import TRAINING


def starts_from_segmenter(settings: Mapping[str, Any]) -> bool:
    if not settings.get("init_weights"):
        return False
    source = Path(settings["init_weights"])
    return source.name != PRETRAINED_FILE.name and not (source / PRETRAINED_FILE).is_file()


def fine_tuning_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The default learning rate would undo what the weights know. Any other was chosen, and stays."""
    is_default = settings.get("learning_rate") == TRAINING["learning_rate"]
    rate = settings.get("fine_tuning_rate")
    return {"learning_rate": rate} if rate and is_default and starts_from_segmenter(settings) else {}
