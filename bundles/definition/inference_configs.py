"""inference.json and its overlay, evaluate.json."""

from bundles.definition.settings import InferenceSettings, Settings
from bundles.definition.wiring import (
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


def inference_config(settings: Settings) -> Config:
    first = defaults(InferenceSettings, *DATA_SETTINGS, "output_labels", "tta") | values(settings, *WINDOW_SETTINGS)
    return head(settings, first, defaults(InferenceSettings, "amp"), "bundles.inference_settings") | {
        "network": "$@network_def.to(@settings.device)",
        "cases": component("bundles.lazy_cases", "dataset_dir", "sequence_order"),
        "preprocessing": preprocessing(with_label=False),
        "dataset": component("monai.data.Dataset", data="@cases", transform="@preprocessing"),
        "dataloader": component("bundles.CaseLoader", dataset="@dataset"),
        "inferer": component("bundles.BrainInferer", *WINDOW_SETTINGS, "tta"),
        "postprocessing": compose(
            component("monai.transforms.Activationsd", keys="pred", sigmoid=True),
            component("bundles.RestoreLabelMapd"),
        ),
        "output_folder": component("bundles.OutputFolder", "output_dir"),
        "weights_loader": component("bundles.WeightsLoader", settings="@settings", network="@network"),
        "handlers": [
            component("bundles.LaunchCheck", settings="@settings"),
            "@weights_loader",
            component("bundles.MaskWriter", "output_labels", folder="@output_folder"),
        ],
        "evaluator": evaluator("@") | {"postprocessing": "@postprocessing"},
        "run": ["$@evaluator.run()"],
        "inference": "@run",
    }


def evaluate_overlay() -> Config:
    return defaults(InferenceSettings, "noise_sigma") | {
        "+settings": {"noise_sigma": "@noise_sigma"},
        "+cases": {"for_scoring": True},
        "preprocessing": preprocessing(component("bundles.AddBrainNoised", "noise_sigma"), with_label=True),
        "scorer": component("bundles.Scorer", "labels", folder="@output_folder"),
        "+handlers": ["@scorer"],
        "evaluating": "@run",
    }
