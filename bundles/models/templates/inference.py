"""inference.json and its overlays, evaluate.json and explain.json."""

from bundles.core.labels import DEFAULT_SCHEME
from bundles.models.config import Config, component
from bundles.models.templates import parts
from bundles.models.templates.recipes import Recipe


def inference_config(recipe: Recipe) -> Config:
    evaluator = component(
        "bundles.CaseEvaluator",
        *("device", "amp", "network", "weights", "inferer", "postprocessing"),
        val_data_loader="@dataloader",
        val_handlers="@handlers",
    )
    return {
        **parts.DATA_DEFAULTS,
        **parts.TASK_DEFAULTS,
        "output_labels": DEFAULT_SCHEME,
        "allow_missing": False,
        "report": False,
        "probabilities": False,
        "tta": False,
        **recipe.segmenting,
        **recipe.network,
        **{name: parts.MACHINE_DEFAULTS[name] for name in ("amp", "device")},
        **parts.TRACKING_DEFAULTS,
        "launch": parts.launch(recipe.bundle),
        "network_def": parts.network_def(recipe),
        "network": "$@network_def.to(@device)",
        "weights": component("bundles.Weights", "launch", "network", "allow_missing"),
        "reader": parts.reader("allow_missing"),
        "preprocessing": parts.PREPROCESSING,
        "inferer": parts.INFERER,
        "postprocessing": parts.POSTPROCESSING,
        "cases": parts.CASES,
        "dataset": component("bundles.ScanDataset", data="@cases", reader="@reader", transform="@preprocessing"),
        "dataloader": component("bundles.CaseLoader", "dataset"),
        "handlers": [component("bundles.ResultWriter", "output_dir", "output_labels", "report", "probabilities")],
        "evaluator": parts.after_launch(evaluator),
        "run": ["$@launch.run(@evaluator)"],
        "inference": "@run",
    }


def evaluate_overlay() -> Config:
    return {
        "noise_sigma": 0.0,
        "hardship": None,
        "report": True,
        "+cases": {"for_scoring": True},
        "+dataset": {"with_label": True, "alteration": component("bundles.Alteration", "noise_sigma", "hardship")},
        "evaluating": "@run",
    }


def explain_overlay() -> Config:
    return {
        "layer": "decoder.2",  # the last stage of either network
        "centre_heat": True,
        "report": True,
        "+handlers": [component("bundles.Explainer", "layer", "centre_heat"), component("bundles.UncertaintyMapper")],
        "explaining": "@run",
    }
