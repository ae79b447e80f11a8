"""Several bundles as one evaluator, each built from its own inference.json."""

import logging
from typing import Any

import torch

from bundles.core.errors import Refusal
from bundles.inference.evaluator import CaseEvaluator
from bundles.models.bundle import BundleNames, bundles_named
from bundles.models.settings import refuse_unknown
from bundles.models.stored import model_of
from bundles.models.task import Task

logger = logging.getLogger(__name__)

CONFIG = "inference.json"


def open_ensemble(names: BundleNames, *overlays: str, **settings: Any) -> tuple[CaseEvaluator, dict[str, Any]]:
    """The first bundle's evaluator, which the others have joined, and its settings as they run.

    Each of `settings` overrides every member that has it.
    """
    bundles = bundles_named(names)
    known = [{name for file in (CONFIG, *overlays) for name in bundle.configs.get(file, {})} for bundle in bundles]
    refuse_unknown(settings, set().union(*known))
    configs = [
        bundle.open(CONFIG, *overlays, **{name: value for name, value in settings.items() if name in own})
        for bundle, own in zip(bundles, known, strict=True)
    ]
    if len(tasks := {str(Task.of(config["launch"].config)): config.root for config in configs}) > 1:
        each = ", and ".join(f"{root} gives {task}" for task, root in tasks.items())
        raise Refusal(f"bundles of different tasks cannot be averaged: {each}. Segment with each on its own.")
    with torch.random.fork_rng(devices=[]):  # a network draws random weights as it is built
        first, *others = (config["evaluator"] for config in configs)
    first.members += [other.members[0] for other in others]
    beginnings = [config["launch"].digest("preprocessing") for config in configs]
    for member, beginning in zip(first.members, beginnings, strict=True):
        if beginning == beginnings[0]:  # so that it runs once for all of them
            member.preprocessing = first.members[0].preprocessing
    endings = [model_of(config["launch"].config | {"preprocessing": None}, ("postprocessing",)) for config in configs]
    if any(ending != endings[0] for ending in endings):
        logger.info("The bundles differ in their postprocessing. That of %s makes the masks", bundles[0].root)
    return first, configs[0]["launch"].settings
