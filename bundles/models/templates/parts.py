"""What the training and inference configs have in common.

There is no `initialize` and no import, so a config resolves with no data and from any folder.
"""

from bundles.core.regions import REGIONS
from bundles.core.sequences import SEQUENCES
from bundles.models.config import Config, component, compose
from bundles.models.templates.recipes import Recipe
from bundles.version import __version__

TASK_DEFAULTS: Config = {"sequences": list(SEQUENCES), "regions": list(REGIONS)}
CHANNELS: Config = {"in_channels": "$len(@sequences)", "out_channels": "$len(@regions)"}
# These belong to one command on one machine, so a run stores their defaults and not its own values.
DATA_DEFAULTS: Config = {
    "bundle_root": ".",
    "dataset_dir": None,
    "output_dir": None,
    "labels": None,
    "sequence_order": None,
    "check_swaps": True,
}
SPLIT_DEFAULTS: Config = {"splits": None}
MACHINE_DEFAULTS: Config = {
    "amp": True,
    "use_checkpoint": False,
    "compile": False,
    "num_workers": None,
    "cache_dir": None,
    "device": component("bundles.default_device"),
}
START_DEFAULTS: Config = {"init_weights": None, "imagenet_weights": None, "restart_deepest": False}
WINDOW_SETTINGS = ("roi_size", "overlap", "window_growth")
# For --tracking mlflow. MONAI would put both into output_dir, and takes that for an expression.
TRACKING_DEFAULTS: Config = {"tracking_uri": "sqlite:///mlruns.db", "save_execute_config": False}
CLEANING_SETTINGS = ("min_part_ml", "min_part_probability")

AFTER_LAUNCH: Config = {"_requires_": "@launch"}
LOAD = component("bundles.LoadScand", keys="image", reader="@reader")
UNDO = component("bundles.UndoPreprocessingd", keys="pred", transform="@preprocessing")
CASES = component("bundles.lazy_cases", "dataset_dir", "sequences", "sequence_order")
PREPROCESSING = compose(LOAD, component("bundles.NormaliseBraind", keys="image", method="@normalisation"))
INFERER = component("bundles.BrainInferer", *WINDOW_SETTINGS, "tta")
POSTPROCESSING = compose(
    component("Activationsd", keys="pred", sigmoid=True),
    UNDO,
    component("bundles.CorrectThickSlicesd", keys="pred", et_logit_per_mm="@et_logit_per_mm"),
    component("bundles.DropSpecksd", keys="pred") | {name: f"@{name}" for name in CLEANING_SETTINGS},
    component("bundles.ToLabelMapd", keys="pred"),
)


def launch(bundle_id: str) -> Config:
    return component("bundles.Launch", "bundle_root", bundle_id=bundle_id, written_by=__version__)


def after_launch(built: Config) -> Config:
    """MONAI resolves arguments in order, so the settings are checked before this component reads any."""
    return {"_target_": built["_target_"]} | AFTER_LAUNCH | built


def network_def(recipe: Recipe, *more: str) -> Config:
    return after_launch(component(f"shared_networks.{recipe.architecture}", *recipe.network, *more, **CHANNELS))


def reader(*more: str) -> Config:
    return component("bundles.ScanReader", *TASK_DEFAULTS, "labels", "sequence_order", "check_swaps", *more)
