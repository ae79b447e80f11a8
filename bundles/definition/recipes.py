"""All that differs between the two bundles: the network, its default recipe and its paper's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bundles.definition.settings import TrainingSettings
from bundles.errors import Refusal

CODE_ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Recipe:
    bundle: str
    architecture: str
    summary: str
    reference: str
    published_dice: str  # ET / TC / WT on the BraTS 2021 validation set
    network_options: tuple[str, ...]
    default: Mapping[str, Any]
    paper: Mapping[str, Any]
    starts: tuple[str, ...] = ("init_weights",)  # the settings that name starting weights
    pretraining: Mapping[str, Any] | None = None

    @property
    def folder(self) -> Path:
        return CODE_ROOT / self.bundle

    @property
    def model_settings(self) -> tuple[str, ...]:
        """The settings that the weights depend on."""
        return ("normalisation", "feature_size", "window_size", "head_width", "use_detail_path", *self.network_options)

    def settings(self) -> TrainingSettings:
        return TrainingSettings(**{"bundle_id": self.bundle, "architecture": self.architecture, **self.default})


NARROW = {
    "window_size": 4,
    "head_width": 8,
    "use_detail_path": True,
    "use_muon": True,
    "learning_rate": 4e-3,
    "weight_decay": 0.05,
    "augment_share": 0.15,
    "sequence_dropout": 0.15,
    "overlap": 0.125,
    "window_growth": 1.5,
    "min_part_ml": 0.1,
    "min_part_probability": 0.9,
}
PUBLISHED = {
    "feature_size": 96,
    "roi_size": [128, 128, 128],
    "overlap": 0.5,
    "window_growth": 1.0,
    "max_grad_norm": 0.0,
    "use_detail_path": False,
    "use_muon": False,
    "augment_share": 0.0,
    "sequence_dropout": 0.0,
    "min_part_ml": 0.0,
    "min_part_probability": 0.0,
}

SWINBTS = Recipe(
    bundle="swinbts_bundle",
    architecture="SwinBTS",
    summary="a U of 3D Swin stages with NFCE blocks and an ETrans bottleneck",
    reference="Jiang et al. SwinBTS. Brain Sciences 12(6), 797, 2022. doi:10.3390/brainsci12060797",
    published_dice="83.21 / 84.75 / 91.83",
    network_options=("use_nfce", "bottleneck", "bottleneck_depth", "drop_path", "dropout"),
    default=NARROW,
    paper=PUBLISHED
    | {
        "window_size": 7,
        "head_width": 96,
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
    published_dice="83.8 / 87.1 / 90.5",
    network_options=("use_conv_block", "use_non_local", "dropout"),
    default=NARROW,
    paper=PUBLISHED
    | {
        "window_size": 4,
        "head_width": 32,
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


def bundle_folder(name: str | Path) -> Path:
    """A bundle's folder, or the name of one of ours."""
    candidates = [Path(name).expanduser(), *(recipe.folder for recipe in RECIPES.values() if recipe.bundle == name)]
    if (folder := next((path for path in candidates if (path / "configs/inference.json").is_file()), None)) is None:
        ours = " or ".join(recipe.bundle for recipe in RECIPES.values())
        raise Refusal(f"{name} is not a bundle. Give {ours}, or the folder of a run.")
    return folder


def bundle_folders(names: str | Path | Sequence[str | Path] | None) -> list[Path]:
    """Text is split at commas. With no names, the bundles that came with this code."""
    if not names:
        in_archive = (CODE_ROOT / "configs").is_dir()
        return [CODE_ROOT] if in_archive else [recipe.folder for recipe in RECIPES.values()]
    if isinstance(names, str | Path):
        names = [names] if Path(names).is_dir() else [name.strip() for name in str(names).split(",")]
    folders = [bundle_folder(name) for name in names]
    if len({folder.resolve() for folder in folders}) < len(folders):
        raise Refusal("a bundle is named twice. Name each once.")
    return folders
