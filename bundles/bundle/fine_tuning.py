"""What changes when a training starts from a trained segmenter, and not from a pre-training or from nothing."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bundles.bundle.layout import PRETRAINED_FILE
from bundles.settings import setting

RATE_SETTINGS = ("learning_rate", "rate_from_scratch", "fine_tuning_rate", "init_weights")  # chosen_rate's


def starts_from_segmenter(settings: Mapping[str, Any]) -> bool:
    if not settings.get("init_weights"):
        return False
    source = Path(settings["init_weights"])
    return source.name != PRETRAINED_FILE.name and not (source / PRETRAINED_FILE).is_file()


def chosen_rate(
    learning_rate: float | None, rate_from_scratch: float, fine_tuning_rate: float | None, init_weights: str | None
) -> float:
    """The learning rate that was given. With None, the one that suits the starting weights."""
    is_fine_tuning = starts_from_segmenter({"init_weights": setting("init_weights", init_weights)})
    gentle = setting("fine_tuning_rate", fine_tuning_rate) if is_fine_tuning else None
    return setting("learning_rate", learning_rate) or gentle or setting("rate_from_scratch", rate_from_scratch)
