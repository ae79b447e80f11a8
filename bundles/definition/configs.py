"""The wiring of each config: settings at the top, then components that refer to them.

Every `_target_` is dotted and there is no `initialize`, so a config resolves with no data and no imports.
"""

from typing import Any

from bundles.definition.recipes import RECIPES
from bundles.definition.settings import InferenceSettings, TrainingSettings

Config = dict[str, Any]

# These belong to one command on one machine, so a bundle holds their defaults and not a run's values.
DATA_SETTINGS = ("bundle_root", "dataset_dir", "output_dir", "labels", "sequence_order", "check_swaps")
MACHINE_SETTINGS = ("amp", "use_checkpoint", "compile", "num_workers", "cache_dir")
RECIPE_SETTINGS = (
    *("fold", "seed", "epochs", "steps_per_epoch", "val_interval", "batch_size", "learning_rate", "weight_decay"),
    *("warmup_steps", "max_grad_norm", "squared_dice", "tumour_share"),
)
WINDOW_SETTINGS = ("roi_size", "overlap", "window_growth")


def component(target: str, *settings: str, **arguments: Any) -> Config:
    """Each of `settings` is passed as the argument of the same name."""
    return {"_target_": target, **{name: f"$@settings.{name}" for name in settings}, **arguments}


def compose(*transforms: Config) -> Config:
    return component("monai.transforms.Compose", transforms=list(transforms))


def train_config(settings: TrainingSettings) -> Config:
    values = _defaults(TrainingSettings, *DATA_SETTINGS, "init_weights") | _values(settings, *RECIPE_SETTINGS)
    config = _head(settings, values, _defaults(TrainingSettings, *MACHINE_SETTINGS), "bundles.training_settings")
    config["settings"]["epochs"] = "@train#trainer#max_epochs"  # MONAI Label overrides that, not `epochs`
    config["network_def"]["use_checkpoint"] = "$@settings.use_checkpoint"
    return config | {
        "network": component("bundles.seeded_network", "seed", "device", network="@network_def"),
        "loss": component("bundles.RegionLoss", "squared_dice"),
        "optimizer": component(
            "torch.optim.AdamW",
            "weight_decay",
            params="$@network.parameters()",
            lr="$@settings.learning_rate",
            fused=True,
        ),
        "lr_scheduler": component(
            "monai.optimizers.WarmupCosineSchedule",
            optimizer="@optimizer",
            warmup_steps="$@settings.warmup",
            t_total="$@settings.total_steps",
        ),
        "cases": component("bundles.lazy_cases", "dataset_dir", "sequence_order"),
        "split": component("bundles.Split", "fold", "seed", cases="@cases"),
        "cache": component("bundles.CaseCache", transform=_preprocessing(with_label=True)),
        "run_folder": component(
            "bundles.Run", settings="@settings", training="@train#dataset", validation="@validate#dataset"
        ),
        "train": _train_section(),
        "validate": _validate_section(),
        "run": ["$@train#trainer.run()"],
        "training": "@run",
    }


def _train_section() -> Config:
    flips = (
        component("monai.transforms.RandFlipd", keys=["image", "label"], prob=0.5, spatial_axis=axis)
        for axis in range(3)
    )
    return {
        "preprocessing": compose(
            *flips,
            component("monai.transforms.RandScaleIntensityd", keys="image", factors=0.1, prob=1.0, channel_wise=True),
            component("monai.transforms.RandShiftIntensityd", keys="image", offsets=0.1, prob=1.0, channel_wise=True),
        ),
        "dataset": component(
            "bundles.TumourCrops",
            "roi_size",
            "tumour_share",
            "seed",
            data="$@split.training",
            cache="@cache",
            transform="@train#preprocessing",
        ),
        "dataloader": component("bundles.CropLoader", "batch_size", "num_workers", "device", dataset="@train#dataset"),
        "inferer": component("monai.inferers.SimpleInferer"),
        "handlers": [
            component("bundles.LaunchCheck", settings="@settings"),
            component("bundles.InitialWeights", "init_weights", run="@run_folder", network="@network"),
            component("bundles.RunKeeper", run="@run_folder", network="@network"),
            component(
                "monai.handlers.LrScheduleHandler", lr_scheduler="@lr_scheduler", print_lr=False, epoch_level=False
            ),
            component("bundles.Validation", validator="@validate#evaluator", interval="$@settings.val_interval"),
            component("bundles.Checkpoints", run="@run_folder", network="@network", lr_scheduler="@lr_scheduler"),
            component("bundles.Progress", run="@run_folder"),
        ],
        "trainer": component(
            "bundles.Trainer",
            *("device", "amp", "seed", "max_grad_norm", "compile"),
            max_epochs="@epochs",
            epoch_length="$@settings.steps_per_epoch",
            train_data_loader="@train#dataloader",
            network="@network",
            loss_function="@loss",
            optimizer="@optimizer",
            inferer="@train#inferer",
            train_handlers="@train#handlers",
        ),
    }


def _validate_section() -> Config:
    return {
        "dataset": component("bundles.CachedCases", data="$@split.validation", cache="@cache"),
        "dataloader": component("bundles.CaseLoader", dataset="@validate#dataset"),
        "inferer": component("bundles.BrainInferer", *WINDOW_SETTINGS),
        "handlers": [component("bundles.RegionDice")],
        "evaluator": _evaluator("@validate#"),
    }


def inference_config(settings: TrainingSettings) -> Config:
    values = _defaults(InferenceSettings, *DATA_SETTINGS, "output_labels", "tta")
    return _head(settings, values, _defaults(InferenceSettings, "amp"), "bundles.inference_settings") | {
        "network": "$@network_def.to(@settings.device)",
        "with_labels": False,
        "cases": component("bundles.lazy_cases", "dataset_dir", "sequence_order", for_scoring="@with_labels"),
        "preprocessing": _preprocessing(with_label="@with_labels"),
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
        "evaluator": _evaluator("@") | {"postprocessing": "@postprocessing"},
        "run": ["$@evaluator.run()"],
        "inference": "@run",
    }


def evaluate_overlay() -> Config:
    return {
        "with_labels": True,
        "scorer": component("bundles.Scorer", "labels", folder="@output_folder"),
        "+handlers": ["@scorer"],
        "evaluating": "@run",
    }


def multi_gpu_overlay() -> Config:
    return {
        "device": component("bundles.default_device"),  # one for each process, whatever came before
        "initialize": [component("bundles.join_processes", "device")],
    }


def _head(settings: TrainingSettings, first: Config, last: Config, validator: str) -> Config:
    model = RECIPES[settings.architecture].model_settings
    values = (
        first | _values(settings, *WINDOW_SETTINGS, *model) | {"device": component("bundles.default_device")} | last
    )
    identity = _values(settings, "bundle_id", "architecture")
    network_arguments = (name for name in model if name != "normalisation")
    return values | {
        "settings": component(validator, **identity, **{name: f"@{name}" for name in values}),
        "network_def": component(f"shared_networks.{settings.architecture}", *network_arguments),
    }


def _preprocessing(with_label: bool | str) -> Config:
    return compose(
        component("bundles.LoadScand", "labels", "sequence_order", "check_swaps", with_label=with_label),
        component("bundles.NormaliseBraind", keys="image", method="$@settings.normalisation"),
    )


def _evaluator(prefix: str) -> Config:
    return component(
        "bundles.CaseEvaluator",
        "device",
        "amp",
        val_data_loader=f"{prefix}dataloader",
        network="@network",
        inferer=f"{prefix}inferer",
        val_handlers=f"{prefix}handlers",
    )


def _values(settings: TrainingSettings, *names: str) -> Config:
    values = settings.model_dump(mode="json")
    return {name: values[name] for name in names}


def _defaults(kind: type[InferenceSettings | TrainingSettings], *names: str) -> Config:
    defaults = {name: kind.model_fields[name].default for name in names}
    return defaults | ({"bundle_root": "."} if "bundle_root" in names else {})
