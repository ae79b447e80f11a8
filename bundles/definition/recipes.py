"""All that differs between the two bundles: the network, its default recipe and its paper's."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bundles.definition.settings import TrainingSettings
from bundles.errors import Refusal


@dataclass(frozen=True)
class Recipe:
    bundle: str
    architecture: str
    summary: str
    reference: str
    network_options: tuple[str, ...]
    default: Mapping[str, Any]
    paper: Mapping[str, Any]
    starts: tuple[str, ...] = ("init_weights",)  # the settings that name starting weights
    pretraining: Mapping[str, Any] | None = None

    @property
    def folder(self) -> Path:
        return Path(__file__).parents[2] / self.bundle

    @property
    def model_settings(self) -> tuple[str, ...]:
        """The settings that the weights depend on."""
        return ("normalisation", "feature_size", "window_size", *self.network_options)

    def settings(self) -> TrainingSettings:
        return TrainingSettings(**{"bundle_id": self.bundle, "architecture": self.architecture, **self.default})


NARROW = {"overlap": 0.125, "window_growth": 1.5}
PUBLISHED = {
    "feature_size": 96,
    "roi_size": [128, 128, 128],
    "overlap": 0.5,
    "window_growth": 1.0,
    "max_grad_norm": 0.0,
}

SWINBTS = Recipe(
    bundle="swinbts_bundle",
    architecture="SwinBTS",
    summary="a U of 3D Swin stages with NFCE blocks and an ETrans bottleneck",
    reference="Jiang et al. SwinBTS. Brain Sciences 12(6), 797, 2022. doi:10.3390/brainsci12060797",
    network_options=("use_nfce", "bottleneck", "bottleneck_depth", "drop_path", "dropout"),
    default=NARROW | {"window_size": 7},
    paper=PUBLISHED
    | {
        "window_size": 7,
        "imagenet_weights": "timm/swin_tiny_patch4_window7_224.ms_in1k",
        "dropout": 0.1,
        "normalisation": "minmax",
        "squared_dice": True,
        "learning_rate": 1e-4,
        "weight_decay": 0.0,  # which makes AdamW plain Adam
        "warmup_steps": 0,
        "batch_size": 2,
        "epochs": 300,
        "steps_per_epoch": 500,
    },
    starts=("init_weights", "imagenet_weights"),
)

SWINVNETR = Recipe(
    bundle="swinvnetr_bundle",
    architecture="SwinVNETR",
    summary="a V-Net of parallel 3D Swin and convolution blocks with a non-local block",
    reference="SwinVNETR: Swin V-net Transformer with non-local block for volumetric MRI Brain Tumor Segmentation",
    network_options=("use_conv_block", "use_non_local", "dropout"),
    default=NARROW | {"window_size": 4},
    paper=PUBLISHED
    | {
        "window_size": 4,
        "normalisation": "zscore",
        "squared_dice": False,
        "learning_rate": 4e-4,
        "weight_decay": 1e-5,
        "warmup_steps": 500,
        "batch_size": 2,
        "epochs": 450,
        "steps_per_epoch": 1000,
    },
    pretraining={
        "roi_size": [128, 128, 16],  # a small cube of brain does not show how it is turned
        "fold": "all",
        "learning_rate": 4e-4,
        "weight_decay": 1e-5,
        "warmup_steps": 500,
        "epochs": 40,
    },
)

RECIPES = {recipe.architecture: recipe for recipe in (SWINBTS, SWINVNETR)}


def bundle_folder(name: str) -> Path:
    """A bundle's folder, or the name of one of ours."""
    candidates = [Path(name).expanduser(), *(recipe.folder for recipe in RECIPES.values() if recipe.bundle == name)]
    if (folder := next((path for path in candidates if (path / "configs").is_dir()), None)) is None:
        ours = " or ".join(recipe.bundle for recipe in RECIPES.values())
        raise Refusal(f"{name} is not a bundle. Give {ours}, or the folder of a run.")
    return folder
