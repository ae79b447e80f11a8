"""inference.json and its overlays, evaluate.json and explain.json."""

from bundles.definition.settings import InferenceSettings, Settings
from bundles.definition.wiring import (
    CLEANING_SETTINGS,
    DATA_SETTINGS,
    WINDOW_SETTINGS,
    Config,
    component,
    compose,
    defaults,
    evaluator,
    head,
    preprocessing,
    values,
)

LOADING = {"allow_missing": "$@settings.allow_missing"}
REPORTER = component("bundles.Reporter", settings="@settings", folder="@output_folder", weights=["@weights_loader"])


def inference_config(settings: Settings) -> Config:
    first = defaults(InferenceSettings, *DATA_SETTINGS, "output_labels", "tta", "allow_missing", "report")
    first |= values(settings, *WINDOW_SETTINGS, *CLEANING_SETTINGS)
    return head(settings, first, defaults(InferenceSettings, "amp"), "bundles.inference_settings") | {
        "network": "$@network_def.to(@settings.device)",
        "cases": component("bundles.lazy_cases", "dataset_dir", "sequence_order"),
        "preprocessing": preprocessing(with_label=False, **LOADING),
        "dataset": component("monai.data.Dataset", data="@cases", transform="@preprocessing"),
        "dataloader": component("bundles.CaseLoader", dataset="@dataset"),
        "inferer": component("bundles.BrainInferer", *WINDOW_SETTINGS, "tta"),
        "postprocessing": compose(
            component("monai.transforms.Activationsd", keys="pred", sigmoid=True),
            component("bundles.DropSpecksd", *CLEANING_SETTINGS),
            component("bundles.RestoreLabelMapd"),
        ),
        "output_folder": component("bundles.OutputFolder", "output_dir"),
        "weights_loader": component("bundles.WeightsLoader", settings="@settings", network="@network"),
        "reporter": REPORTER,
        "handlers": [
            component("bundles.LaunchCheck", settings="@settings"),
            "@weights_loader",
            component("bundles.MaskWriter", "output_labels", folder="@output_folder"),
            "@reporter",
        ],
        "evaluator": evaluator("@") | {"postprocessing": "@postprocessing"},
        "run": ["$@evaluator.run()"],
        "inference": "@run",
    }


def evaluate_overlay() -> Config:
    return defaults(InferenceSettings, "noise_sigma") | {
        "report": True,
        "+settings": {"noise_sigma": "@noise_sigma"},
        "+cases": {"for_scoring": True},
        "preprocessing": preprocessing(component("bundles.AddBrainNoised", "noise_sigma"), with_label=True, **LOADING),
        "scorer": component("bundles.Scorer", "labels", folder="@output_folder"),
        "+handlers": ["@scorer"],
        "evaluating": "@run",
    }


def explain_overlay() -> Config:
    """It brings its own reporter, so that it also fits the runs of version 0.1, which have none."""
    return {
        "layer": "decoder.2",  # the last stage of either network
        "centre_heat": True,
        "report": True,
        "+settings": {name: f"@{name}" for name in ("layer", "centre_heat", "report")},
        "reporter": REPORTER,
        "+handlers": [
            component("bundles.Explainer", "layer", "centre_heat", network="@network", inferer="@inferer"),
            component("bundles.UncertaintyMapper"),
            "@reporter",
        ],
        "explaining": "@run",
    }
