"""The pieces that every config is made of: settings at the top, then components that refer to them.

Every `_target_` is dotted and there is no `initialize`, so a config resolves with no data and no imports.
"""

from typing import Any

from bundles.definition.recipes import RECIPES
from bundles.definition.settings import Settings
from bundles.version import __version__

Config = dict[str, Any]

# These belong to one command on one machine, so a bundle holds their defaults and not a run's values.
DATA_SETTINGS = ("bundle_root", "dataset_dir", "output_dir", "labels", "sequence_order", "check_swaps")
MACHINE_SETTINGS = ("amp", "use_checkpoint", "compile", "num_workers", "cache_dir")
WINDOW_SETTINGS = ("roi_size", "overlap", "window_growth")
CLEANING_SETTINGS = ("min_part_ml", "min_part_probability")


def component(target: str, *settings: str, **arguments: Any) -> Config:
    """Each of `settings` is passed as the argument of the same name."""
    return {"_target_": target, **{name: f"$@settings.{name}" for name in settings}, **arguments}


def compose(*transforms: Config) -> Config:
    return component("monai.transforms.Compose", transforms=list(transforms))


def values(settings: Settings, *names: str) -> Config:
    dumped = settings.model_dump(mode="json")
    return {name: dumped[name] for name in names}


def defaults(kind: type[Settings], *names: str) -> Config:
    return values(kind.model_construct(), *names)


def head(settings: Settings, first: Config, last: Config, validator: str) -> Config:
    """The top-level settings, the component that validates them, and the network that they define."""
    model = RECIPES[settings.architecture].model_settings
    shown = first | values(settings, *model) | {"device": component("bundles.default_device")} | last
    identity = values(settings, "bundle_id", "architecture") | {"written_by": __version__}
    network_arguments = (name for name in model if name != "normalisation")
    return shown | {
        "settings": component(validator, **identity, **{name: f"@{name}" for name in shown}),
        "network_def": component(f"shared_networks.{settings.architecture}", *network_arguments),
    }


def preprocessing(*before_normalising: Config, with_label: bool, **loading: str) -> Config:
    return compose(
        component("bundles.LoadScand", "labels", "sequence_order", "check_swaps", with_label=with_label, **loading),
        *before_normalising,
        component("bundles.NormaliseBraind", keys="image", method="$@settings.normalisation"),
    )


def evaluator(prefix: str) -> Config:
    return component(
        "bundles.CaseEvaluator",
        "device",
        "amp",
        val_data_loader=f"{prefix}dataloader",
        network="@network",
        inferer=f"{prefix}inferer",
        val_handlers=f"{prefix}handlers",
    )
