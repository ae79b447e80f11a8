"""The weights that a training starts from."""

import logging
from pathlib import Path

import torch
from ignite.engine import Engine, Events

from bundles.definition.weights import WEIGHTS_FILE, load_strictly, load_tensors, plain_weights, read_trained_on
from bundles.errors import Refusal
from bundles.training.run import Run

logger = logging.getLogger(__name__)


def seeded_network(network: torch.nn.Module, seed: int, device: torch.device) -> torch.nn.Module:
    """Draws the initial weights again from `seed`, leaving the caller's random state alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        for module in network.modules():
            if callable(reset := getattr(module, "reset_parameters", None)):
                reset()
    return network.to(device)


class InitialWeights:
    """Loads `init_weights`, a run, a bundle or a checkpoint file, completely or not at all."""

    def __init__(self, init_weights: Path | None, run: Run, network: torch.nn.Module) -> None:
        self.source, self.run, self.network = init_weights, run, network

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self)

    def __call__(self) -> None:
        if self.source is None or self.run.has_checkpoint:
            return
        path = self.source / WEIGHTS_FILE if self.source.is_dir() else self.source
        if not path.is_file():
            raise Refusal(f"init_weights: {path} does not exist. Name a trained run, a bundle or a checkpoint file.")
        weights = plain_weights(load_tensors(path))
        load_strictly(self.network, weights, path)
        self.run.inherited_marks = read_trained_on(path.parent.parent)
        logger.info("Loaded all %d tensors from %s", len(weights), path)
