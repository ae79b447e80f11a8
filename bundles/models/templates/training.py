"""train.json, pretrain.json and their overlay for several GPUs."""

from bundles.models.config import Config, component, compose
from bundles.models.templates import parts
from bundles.models.templates.recipes import Recipe

# Label asks for 50 epochs, on a handful of cases, and its viewers number labels as the metadata does.
IN_MONAI_LABEL = {"learning_rate": 4e-4, "steps_per_epoch": 25, "labels": None}

KEYS = ["image", "label"]
SKIP_SETTINGS = ("skip_dropout", "skip_noise")
# MONAI's DiceCELoss would take a softmax across the regions, which are nested and must not compete. With gamma 0, focal
# loss is cross-entropy with one sigmoid for each. Dice is over the batch, so that a crop without tumour has a gradient.
DICE: Config = {"sigmoid": True, "gamma": 0.0, "batch": True, "smooth_nr": 1.0, "smooth_dr": 1.0}
LOSS = component("bundles.LesionLoss", "lesion_weight", "volume_weight", **DICE, squared_pred="@squared_dice")
OPTIMISER = component(
    "bundles.build_optimiser", "network", "learning_rate", "weight_decay", "use_muon", muon_limit="$4 * @feature_size"
)


def _by_chance(name: str, keys: str | list[str], times: float = 1) -> Config:
    chance = "@augment_share" if times == 1 else f"${times} * @augment_share"
    return component(f"bundles.{name}", keys=keys, prob=chance)


AUGMENTATION = compose(
    _by_chance("RandPasteTumourd", KEYS, 2),
    _by_chance("RandNoduled", KEYS, 1.5),
    component("bundles.ToSignald", keys="image"),
    component("bundles.RandCavityd", keys=KEYS, prob="$@cavity_share if @augment_share else 0"),
    _by_chance("RandThinRimsd", KEYS, 2),
    component("bundles.RandCystd", keys=KEYS, prob="$0.75 * @cavity_share if @augment_share else 0"),
    _by_chance("RandFadeEnhancementd", "image", 2),
    _by_chance("RandNonEnhancingd", KEYS, 0.25),
    _by_chance("RandCoilFieldd", "image", 4),
    _by_chance("RandGammad", "image", 2),
    _by_chance("RandMisalignd", "image"),
    _by_chance("RandBrainEdged", KEYS),
    _by_chance("RandThickSlicesd", "image", 3),
    component("bundles.FromSignald", keys="image", method="@normalisation"),
    component("bundles.RandJitterd", keys="image", prob=1.0),
    _by_chance("RandBrainNoised", "image"),
    component("bundles.RandDropSequenced", keys="image", prob="@sequence_dropout", subsets="@sequence_subsets"),
    _by_chance("RandPosed", KEYS, 2),
)
SCHEDULER = component("LrScheduleHandler", "lr_scheduler", print_lr=False, epoch_level=False)
CHECKPOINTS = component("bundles.Checkpoints", "run_folder", "network", "lr_scheduler")


def train_config(recipe: Recipe) -> Config:
    handlers = [
        component("bundles.InitialWeights", "run_folder", "network", *recipe.starts, "restart_deepest"),
        component("bundles.RunKeeper", "run_folder", "network"),
        component("bundles.DeepSupervision", "run_folder", "network", *SKIP_SETTINGS, weight="@deep_supervision"),
        SCHEDULER,
        component("bundles.Validation", validator="@validate#evaluator", interval="@val_interval"),
        CHECKPOINTS,
        component("bundles.Baseline", "run_folder", "network", validator="@validate#evaluator"),
        component("bundles.Progress", "run_folder"),
        component("bundles.Curves", "run_folder"),
        component("bundles.LabelPromotion", "run_folder"),
    ]
    evaluator = component(
        "bundles.CaseEvaluator",
        *("device", "amp", "network"),
        inferer="@validate#inferer",
        val_data_loader="@validate#dataloader",
        val_handlers="@validate#handlers",
    )
    return {
        **parts.DATA_DEFAULTS,
        **parts.SPLIT_DEFAULTS,
        **parts.TASK_DEFAULTS,
        **dict.fromkeys(recipe.starts),
        "restart_deepest": False,
        **recipe.training,
        "fine_tuning_rate": 5e-4,
        "tta": False,
        **recipe.segmenting,
        **recipe.network,
        "in_monai_label": IN_MONAI_LABEL,
        **parts.MACHINE_DEFAULTS,
        **parts.TRACKING_DEFAULTS,
        "launch": parts.launch(recipe.bundle)
        | {"overrides": component("bundles.if_label_is_training", settings="@in_monai_label")},
        **_learning(recipe, "@network_def", LOSS),
        "optimizer": OPTIMISER | {"deep_rate": "@deep_rate", "decay_vectors": "@decay_vectors"},
        "inferer": parts.INFERER,
        "postprocessing": parts.POSTPROCESSING,
        **_data(with_label=True, validation="@validate#dataset"),
        "train": _train_section(AUGMENTATION, handlers),
        "validate": {
            "dataset": component("bundles.CachedCases", data="$@split.validation", cache="@cache"),
            "dataloader": component("bundles.CaseLoader", dataset="@validate#dataset"),
            "inferer": "@inferer",
            "handlers": [component("bundles.RegionDice")],
            "evaluator": parts.after_launch(evaluator),
        },
        "run": ["$@launch.run(@train#trainer)"],
        "training": "@run",
    }


def pretrain_config(recipe: Recipe) -> Config:
    network = component(
        "shared_networks.PretextSwinVNETR",
        "feature_size",
        network="@network_def",
        in_channels=parts.CHANNELS["in_channels"],
    )
    handlers = [
        component("bundles.PretrainingKeeper", "run_folder", "network"),
        SCHEDULER,
        CHECKPOINTS,
        component("bundles.PretrainingProgress", "run_folder"),
    ]
    train = _train_section(compose(component("bundles.PretextViewsd", "mask_ratio", keys="image")), handlers)
    train["trainer"]["prepare_batch"] = component("bundles.pretext_batch", _mode_="callable")
    return {
        **parts.DATA_DEFAULTS,
        **parts.SPLIT_DEFAULTS,
        **parts.TASK_DEFAULTS,
        **(recipe.pretraining or {}),
        "normalisation": recipe.segmenting["normalisation"],
        **recipe.network,
        **parts.MACHINE_DEFAULTS,
        **parts.TRACKING_DEFAULTS,
        "launch": parts.launch(recipe.bundle),
        **_learning(recipe, network, component("bundles.PretextLoss")),
        **_data(with_label=False, validation=None),
        "train": train,
        "run": ["$@launch.run(@train#trainer)"],
        "pretraining": "@run",
    }


def multi_gpu_overlay() -> Config:
    """The trainer joins the processes, as MONAI runs `initialize` before an archive's code can be imported."""
    return {"device": component("bundles.default_device")}  # one for each process, whatever came before


def other_network_overlays() -> dict[str, Config]:
    """MONAI's own networks, with AdamW at a rate that suits them and otherwise our recipe."""
    segresnet = {"learning_rate": 1e-3, "network_def": component("SegResNet", init_filters=16, **parts.CHANNELS)}
    swinunetr = {"learning_rate": 4e-4, "network_def": component("SwinUNETR", feature_size=24, **parts.CHANNELS)}
    shared: Config = {"use_muon": False, "window_growth": 1.0}  # their norms depend on the size of the window
    return {"segresnet.json": shared | segresnet, "swinunetr.json": shared | swinunetr | {"inferer#window_step": 32}}


def _learning(recipe: Recipe, network: Config | str, loss: Config) -> Config:
    return {
        "network_def": parts.network_def(recipe, "use_checkpoint"),
        "network": component("bundles.seeded_network", network=network, seed="@seed", device="@device"),
        "loss": loss,
        "optimizer": OPTIMISER,
        "total_steps": "$@epochs * @steps_per_epoch",
        "lr_scheduler": component(
            "monai.optimizers.WarmupCosineSchedule",
            "optimizer",
            warmup_steps="$min(@warmup_steps, @total_steps // 10)",  # a short run must not be all warm-up
            t_total="@total_steps",
        ),
        "reader": parts.reader(),
        "preprocessing": parts.PREPROCESSING,
    }


def _data(with_label: bool, validation: str | None) -> Config:
    return {
        "cases": parts.CASES,
        "split": component("bundles.Split", "cases", "fold", "seed", "splits"),
        "cache": component("bundles.CaseCache", "launch", "reader", transform="@preprocessing", with_label=with_label),
        "run_folder": component(
            "bundles.Run",
            "launch",
            "output_dir",
            "cache_dir",
            "split",
            training="@train#dataset",
            validation=validation,
        ),
    }


def _train_section(augmentation: Config, handlers: list[Config]) -> Config:
    trainer = component(
        "bundles.Trainer",
        *("device", "amp", "seed", "max_grad_norm", "compile", "network", "optimizer"),
        loss_function="@loss",
        max_epochs="@epochs",
        epoch_length="@steps_per_epoch",
        train_data_loader="@train#dataloader",
        inferer="@train#inferer",
        train_handlers="@train#handlers",
    )
    return {
        "preprocessing": augmentation,
        "dataset": component(
            "bundles.TumourCrops",
            *("cache", "roi_size", "tumour_share", "seed"),
            data="$@split.training",
            transform="@train#preprocessing",
        ),
        "dataloader": component("bundles.CropLoader", "batch_size", "num_workers", "device", dataset="@train#dataset"),
        "inferer": component("SimpleInferer"),
        "handlers": handlers,
        "trainer": parts.after_launch(trainer),
    }
