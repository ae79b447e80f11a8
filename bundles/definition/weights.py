"""Saves weights, and loads them strictly."""

import hashlib
import io
import pickle
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Engine, Events
from safetensors import SafetensorError
from safetensors.torch import load_file

from bundles.definition.metadata import METADATA_FILE
from bundles.definition.settings import InferenceSettings
from bundles.errors import Refusal
from bundles.files import read_json, write_bytes, write_json

WEIGHTS_FILE = Path("models/model.pt")
TRAINED_ON_FILE = Path("models/trained_on.json")
PRETRAINED_FILE, PRETRAINED_KEY = Path("pretrained.pt"), "pretrained_without_head"
WRAPPER_KEYS = (PRETRAINED_KEY, "network", "model", "state_dict")


def save_tensors(path: Path, content: Mapping[str, Any]) -> None:
    buffer = io.BytesIO()
    torch.save(content, buffer)
    write_bytes(path, buffer.getbuffer())


def load_tensors(path: Path) -> Any:
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError, OSError, SafetensorError):
        raise Refusal(f"{path} is damaged, or holds more than tensors. Copy or save it again.") from None


def plain_weights(content: Any) -> Any:
    """The state dict inside a training checkpoint, without DataParallel's prefix."""
    if not isinstance(content, Mapping):
        return content
    if wrapper := next((key for key in WRAPPER_KEYS if isinstance(content.get(key), Mapping)), None):
        content = content[wrapper]
    return {str(name).removeprefix("module."): value for name, value in content.items()}


def load_strictly(network: torch.nn.Module, weights: Any, source: Path) -> None:
    if not isinstance(weights, Mapping) or not all(isinstance(value, torch.Tensor) for value in weights.values()):
        raise Refusal(f"{source} is not a flat state dict of tensors. Save network.state_dict() alone.")
    if mismatch := describe_mismatch(network.state_dict(), weights):
        raise Refusal(
            f"the weights in {source} do not fit this {type(network).__name__}: {mismatch}. "
            "Use the config that they were trained with."
        )
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise Refusal(f"the weights in {source} hold NaN or infinity. Use other weights.")
    network.load_state_dict(weights)


def describe_mismatch(needed: Mapping[str, torch.Tensor], given: Mapping[str, torch.Tensor]) -> str | None:
    faults = [f"{name} is missing" for name in needed if name not in given]
    faults += [
        f"{name} is {tuple(given[name].shape)}, not {tuple(tensor.shape)}"
        for name, tensor in needed.items()
        if name in given and given[name].shape != tensor.shape
    ]
    matched = len(needed) - len(faults)
    faults += [f"{name} is not expected" for name in given if name not in needed]
    return f"{matched} of {len(needed)} tensors match, and {faults[0]}" if faults else None


def training_marks(patient: str, fingerprint: str) -> set[str]:
    """What recognises a training case later, without naming it."""
    return {hashlib.sha256(patient.encode(errors="replace")).hexdigest()[:16], fingerprint}


def read_trained_on(root: Path) -> set[str]:
    return set(read_json(root / TRAINED_ON_FILE)) if (root / TRAINED_ON_FILE).is_file() else set()


def write_trained_on(root: Path, marks: set[str]) -> None:
    write_json(root / TRAINED_ON_FILE, sorted(marks))


class WeightsLoader:
    """Loads a bundle's weights before the first case, and marks each case that they were trained on."""

    def __init__(self, settings: InferenceSettings, network: torch.nn.Module) -> None:
        self.settings, self.network = settings, network
        self._trained_on: set[str] = set()

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self.load)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._mark)

    @cached_property
    def identity(self) -> str:
        digest = hashlib.sha256((self.settings.bundle_root / WEIGHTS_FILE).read_bytes()).hexdigest()
        return f"{self.settings.bundle_id} (SHA-256 {digest[:12]})"

    def load(self) -> None:
        root = self.settings.bundle_root
        if not (root / WEIGHTS_FILE).is_file():
            raise Refusal(
                f"this bundle has no weights: {(root / WEIGHTS_FILE).absolute()} does not exist. "
                "Train it first. Training ends by printing the command that segments with the result."
            )
        metadata = read_json(root / METADATA_FILE)
        if self.settings.allow_missing and not metadata.get("sequence_dropout"):
            raise Refusal(
                f"the weights in {root.absolute()} were never trained with a sequence missing, so allow_missing "
                "cannot be used. Use the shipped weights, or train with --sequence_dropout above 0."
            )
        for name, trained in metadata["model_settings"].items():
            if (given := getattr(self.settings, name)) != trained:
                raise Refusal(f"{name} is {given}, but the weights in {root} need {trained}. Leave it as it is.")
        load_strictly(self.network, load_tensors(root / WEIGHTS_FILE), root / WEIGHTS_FILE)
        self._trained_on = read_trained_on(root)

    def _mark(self, engine: Any) -> None:
        item = engine.state.output
        if "scan" in item and training_marks(item["case"].patient, item["scan"].fingerprint) & self._trained_on:
            item["trained_on"] = True
