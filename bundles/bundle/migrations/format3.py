"""The configs of format 3. Their Launch rewrote settings, and their network's weights were drawn a second time."""

import re
from typing import Any

from bundles.bundle.config import Config, component, leaves, settings_first, target_of
from bundles.bundle.fine_tuning import RATE_SETTINGS
from bundles.bundle.layout import FORMAT_VERSION
from bundles.core.errors import Refusal

FORMER_DEFAULT_RATE = 0.004  # it stood for "automatic", and so gave way to fine_tuning_rate
FORMER_AUGMENTATION = "bundles.RandFormat2Scannerd"
OUTPUT_SETTINGS: Config = {"atlas": False, "dicom": ["seg"], "scans": False}  # which it did not have yet


def if_label_is_training[Settings](settings: Settings) -> Settings:
    """Hands Label's settings on to Launch, which now decides that. The stored configs of format 3 name it."""
    return settings


def from_format_3(old: Config) -> Config:
    """One of the main configs, or the part of one that a run keeps as its recipe, in today's format."""
    config = _converted(old)
    if launch := config.get("launch"):
        launch["format_version"] = FORMAT_VERSION
        if target_of(launch.get("overrides")) == "bundles.if_label_is_training":
            launch["overrides"] = launch["overrides"]["settings"]
    if target_of(network := config.get("network")) == "bundles.seeded_network":
        if isinstance(network["network"], dict):
            config["pretext_def"], network["network"] = network["network"], "@pretext_def"
        network["network"] = re.sub(r"^@(\w+)$", r"$@launch.builder('\1')", network["network"])
    if "validate" in config:
        config = with_automatic_rate(config) | {"partial_weights": config.get("partial_weights", False)}
    for handler in config.get("handlers", ()):
        if target_of(handler) == "bundles.ResultWriter":
            added = {name: default for name, default in OUTPUT_SETTINGS.items() if name not in config}
            handler |= {name: f"@{name}" for name in added}
            config |= added
    return settings_first(config)


def with_automatic_rate(config: Config, was_automatic: bool = True) -> Config:
    """Makes everything that took `learning_rate` take `rate`, for which null means automatic."""
    config = _replaced(config, r"@learning_rate\b", "@rate")
    config.setdefault("fine_tuning_rate", None)
    if was_automatic and config["fine_tuning_rate"] and config.get("learning_rate") == FORMER_DEFAULT_RATE:
        config["learning_rate"] = None
    config.setdefault("rate_from_scratch", FORMER_DEFAULT_RATE)
    return config | {"rate": component("bundles.chosen_rate", *RATE_SETTINGS)}


def scanner_augmentation(prob: Any) -> Config:
    """Today's steps for what format 2 did in one."""
    changes = [
        component(f"bundles.Rand{name}d", keys="image", prob=prob) for name in ("CoilField", "Gamma", "ThickSlices")
    ]
    steps = [
        component("bundles.ToSignald", keys="image"),
        *changes,
        component("bundles.FromSignald", keys="image", method="@normalisation"),
        component("bundles.RandJitterd", keys="image", prob=1.0),
        component("bundles.RandBrainNoised", keys="image", prob=prob),
    ]
    return component("Compose", transforms=steps)


def check_can_be_built(config: Config) -> None:
    """Refuses, before MONAI fails on it, a stored config that names a step which is gone."""
    if any(value == FORMER_AUGMENTATION for _, value in leaves(config) if isinstance(value, str)):
        raise Refusal(
            "this config was written by an earlier version. Rewrite it once with: python -m bundles upgrade RUN"
        )


def _converted(value: Any) -> Any:
    if isinstance(value, list):
        return [_converted(each) for each in value]
    if isinstance(value, str):
        text = re.sub(r"len\(@(sequences|regions)\)", r"len(@reader.\1)", value)
        return re.sub(r"^\$@launch\.run\(@(train#trainer|evaluator)\)$", r"$@launch.run('\1')", text)
    if not isinstance(value, dict):
        return value
    if target_of(value) == FORMER_AUGMENTATION:
        return scanner_augmentation(value["prob"])
    more = {"partial_weights": "@partial_weights"} if target_of(value) == "bundles.InitialWeights" else {}
    return {key: _converted(each) for key, each in value.items()} | more


def _replaced(value: Any, pattern: str, text: str) -> Any:
    if isinstance(value, dict):
        return {key: _replaced(each, pattern, text) for key, each in value.items()}
    if isinstance(value, list):
        return [_replaced(each, pattern, text) for each in value]
    return re.sub(pattern, text, value) if isinstance(value, str) else value
