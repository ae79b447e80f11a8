"""What the SwinBTS and SwinVNETR bundles have in common, in subpackages that follow the data.

    cases -> definition -> transforms -> training | inference -> explanation | scoring -> reports | zoo -> commands

The names below are public: stored runs name them in their configs. Each is imported on first use, so
that commands which need no torch start at once.
"""

from importlib import import_module
from typing import Any

from bundles.version import __version__ as __version__

_EXPORTS = {
    "cases.discovery": ["lazy_cases"],
    "cases.split": ["Split"],
    "definition.launch": ["LaunchCheck"],
    "definition.settings": ["inference_settings", "pretraining_settings", "training_settings"],
    "definition.weights": ["WeightsLoader"],
    "engine": ["CaseEvaluator", "CaseLoader"],
    "errors": ["Refusal"],
    "explanation.explainer": ["Explainer", "UncertaintyMapper"],
    "inference.masks": ["MaskWriter", "OutputFolder"],
    "inference.segmentation": ["Segmentation", "segment_case"],
    "inference.sliding_window": ["BrainInferer"],
    "processes": ["default_device", "join_processes"],
    "reports.curves": ["Curves"],
    "reports.reporter": ["Reporter"],
    "scoring.handler": ["Scorer"],
    "training.cache": ["CaseCache", "CachedCases"],
    "training.checkpoints": ["Checkpoints"],
    "training.crops": ["CropLoader", "TumourCrops"],
    "training.loss": ["RegionLoss"],
    "training.optimiser": ["build_optimiser"],
    "training.pretext": ["PretextLoss", "PretextViewsd", "pretext_batch"],
    "training.pretrained": ["PretrainingKeeper", "PretrainingProgress"],
    "training.progress": ["Progress"],
    "training.promotion": ["LabelPromotion"],
    "training.run": ["Run"],
    "training.run_bundle": ["RunKeeper"],
    "training.start": ["InitialWeights", "seeded_network"],
    "training.trainer": ["Trainer"],
    "training.validation": ["RegionDice", "Validation"],
    "transforms.augmentation": ["RandDropSequenced", "RandPosed", "RandScannerd"],
    "transforms.intensity": ["NormaliseBraind"],
    "transforms.loading": ["LoadScand"],
    "transforms.noise": ["AddBrainNoised"],
    "transforms.restoring": ["RestoreLabelMapd"],
    "transforms.specks": ["DropSpecksd"],
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'bundles' has no attribute {name!r}")
    return getattr(import_module(f"bundles.{_MODULE_OF[name]}"), name)
