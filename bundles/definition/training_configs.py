"""train.json, pretrain.json and their overlay for several GPUs."""

from typing import Any

from bundles.definition.monai_label import FINE_TUNING
from bundles.definition.recipes import RECIPES
from bundles.definition.settings import PretrainingSettings, TrainingSettings
from bundles.definition.wiring import (
    CLEANING_SETTINGS,
    DATA_SETTINGS,
    MACHINE_SETTINGS,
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

SCHEDULE_SETTINGS = ("fold", "seed", "epochs", "steps_per_epoch", "batch_size")
OPTIMISER_SETTINGS = ("learning_rate", "weight_decay", "warmup_steps", "max_grad_norm")
RECIPE_SETTINGS = ("use_muon", "squared_dice", "tumour_share", "augment_share", "sequence_dropout")

LAUNCH_CHECK = component("bundles.LaunchCheck", settings="@settings")
SCHEDULER = component(
    "monai.handlers.LrScheduleHandler", lr_scheduler="@lr_scheduler", print_lr=False, epoch_level=False
)
CHECKPOINTS = component("bundles.Checkpoints", run="@run_folder", network="@network", lr_scheduler="@lr_scheduler")


def train_config(settings: TrainingSettings) -> Config:
    own = (*RECIPE_SETTINGS, "val_interval", *WINDOW_SETTINGS, *CLEANING_SETTINGS)
    config = _common(
        settings,
        RECIPES[settings.architecture].starts,
        own,
        "bundles.training_settings",
        "@network_def",
        in_monai_label=FINE_TUNING,
    )
    augmentation = compose(
        component("bundles.RandPosed", share="$@settings.augment_share"),
        component("bundles.RandScannerd", share="$@settings.augment_share"),
        component("bundles.RandDropSequenced", share="$@settings.sequence_dropout"),
    )
    handlers = [
        LAUNCH_CHECK,
        component("bundles.InitialWeights", run="@run_folder", network="@network"),
        component("bundles.RunKeeper", run="@run_folder", network="@network"),
        SCHEDULER,
        component("bundles.Validation", validator="@validate#evaluator", interval="$@settings.val_interval"),
        CHECKPOINTS,
        component("bundles.Progress", run="@run_folder"),
        component("bundles.Curves", run="@run_folder"),
        component("bundles.LabelPromotion", run="@run_folder"),
    ]
    return config | {
        "loss": component("bundles.RegionLoss", "squared_dice"),
        "cache": component("bundles.CaseCache", transform=preprocessing(with_label=True)),
        "run_folder": component(
            "bundles.Run", settings="@settings", training="@train#dataset", validation="@validate#dataset"
        ),
        "train": _train_section(augmentation, handlers),
        "validate": {
            "dataset": component("bundles.CachedCases", data="$@split.validation", cache="@cache"),
            "dataloader": component("bundles.CaseLoader", dataset="@validate#dataset"),
            "inferer": component("bundles.BrainInferer", *WINDOW_SETTINGS),
            "handlers": [component("bundles.RegionDice")],
            "evaluator": evaluator("@validate#"),
        },
        "run": ["$@train#trainer.run()"],
        "training": "@run",
    }


def pretrain_config(bundle: TrainingSettings) -> Config:
    """For the bundle's network, with a recipe of its own."""
    recipe = RECIPES[bundle.architecture]
    model = values(bundle, "bundle_id", "architecture", *recipe.model_settings)
    settings = PretrainingSettings(**model, **recipe.pretraining or {})
    network = component("shared_networks.PretextSwinVNETR", "feature_size", network="@network_def")
    handlers = [
        LAUNCH_CHECK,
        component("bundles.PretrainingKeeper", run="@run_folder", network="@network"),
        SCHEDULER,
        CHECKPOINTS,
        component("bundles.PretrainingProgress", run="@run_folder"),
    ]
    train = _train_section(compose(component("bundles.PretextViewsd", "mask_ratio")), handlers)
    train["trainer"]["prepare_batch"] = component("bundles.pretext_batch", _mode_="callable")
    no_validation = component("bundles.CachedCases", data=[], cache="@cache")
    return _common(settings, (), ("mask_ratio", "roi_size"), "bundles.pretraining_settings", network) | {
        "loss": component("bundles.PretextLoss"),
        "cache": component("bundles.CaseCache", transform=preprocessing(with_label=False)),
        "run_folder": component(
            "bundles.Run", settings="@settings", training="@train#dataset", validation=no_validation
        ),
        "train": train,
        "run": ["$@train#trainer.run()"],
        "pretraining": "@run",
    }


def multi_gpu_overlay() -> Config:
    return {
        "device": component("bundles.default_device"),  # one for each process, whatever came before
        "initialize": [component("bundles.join_processes", "device")],
    }


def _common(
    settings: TrainingSettings,
    starts: tuple[str, ...],
    own: tuple[str, ...],
    validator: str,
    network: Config | str,
    **last: Any,
) -> Config:
    first = defaults(TrainingSettings, *DATA_SETTINGS, *starts) | values(
        settings, *SCHEDULE_SETTINGS, *OPTIMISER_SETTINGS, *own
    )
    config = head(settings, first, defaults(TrainingSettings, *MACHINE_SETTINGS) | last, validator)
    config["settings"]["epochs"] = "@train#trainer#max_epochs"  # MONAI Label overrides that, not `epochs`
    config["network_def"]["use_checkpoint"] = "$@settings.use_checkpoint"
    return config | {
        "network": component("bundles.seeded_network", "seed", "device", network=network),
        "optimizer": component(
            "bundles.build_optimiser", "learning_rate", "weight_decay", "use_muon", "feature_size", network="@network"
        ),
        "lr_scheduler": component(
            "monai.optimizers.WarmupCosineSchedule",
            optimizer="@optimizer",
            warmup_steps="$@settings.warmup",
            t_total="$@settings.total_steps",
        ),
        "cases": component("bundles.lazy_cases", "dataset_dir", "sequence_order"),
        "split": component("bundles.Split", "fold", "seed", cases="@cases"),
    }


def _train_section(augmentation: Config, handlers: list[Config]) -> Config:
    return {
        "preprocessing": augmentation,
        "dataset": component(
            "bundles.TumourCrops",
            *("roi_size", "tumour_share", "seed"),
            data="$@split.training",
            cache="@cache",
            transform="@train#preprocessing",
        ),
        "dataloader": component("bundles.CropLoader", "batch_size", "num_workers", "device", dataset="@train#dataset"),
        "inferer": component("monai.inferers.SimpleInferer"),
        "handlers": handlers,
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
