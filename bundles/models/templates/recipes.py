"""The settings that the two bundles start with: each one's network, its default recipe and its paper's."""

from dataclasses import dataclass, field
from pathlib import Path

from bundles.models.config import Config, target_of
from bundles.models.layout import CODE_ROOT

TRAINING: Config = {
    "fold": 0,
    "seed": 0,
    "epochs": 100,
    "steps_per_epoch": 250,
    "val_interval": None,
    "batch_size": 1,
    "learning_rate": 4e-3,
    "weight_decay": 0.05,
    "decay_vectors": False,
    "warmup_steps": 100,
    "max_grad_norm": 1.0,
    "use_muon": True,
    "deep_rate": 0.25,
    "deep_supervision": 0.25,
    "skip_dropout": 0.3,
    "skip_noise": 0.0,
    "lesion_weight": 0.75,
    "volume_weight": 0.5,
    "squared_dice": False,
    "tumour_share": 0.6,
    "augment_share": 0.15,
    "cavity_share": 0.2,
    "sequence_dropout": 0.4,
    "sequence_subsets": [["T1c", "FLAIR"], ["T1c"], ["FLAIR"]],
}
SEGMENTING: Config = {
    "roi_size": [96, 96, 96],
    "overlap": 0.125,
    "window_growth": 2.5,
    "et_logit_per_mm": 0.0,
    "min_part_ml": 0.1,
    "min_part_probability": 0.9,
    "normalisation": "robust",
}
NARROW: Config = {"feature_size": 32, "window_size": 4, "head_width": 8, "use_detail_path": True}
# nnU-Net's crop, batch and number of steps, at the papers' width.
FULL_SCALE: Config = {
    "feature_size": 96,
    "roi_size": [128, 128, 128],
    "window_growth": 2.0,
    "batch_size": 2,
    "epochs": 1000,
    "learning_rate": 2e-3,
    "warmup_steps": 1000,
}
PUBLISHED: Config = {
    "feature_size": 96,
    "roi_size": [128, 128, 128],
    "batch_size": 2,
    "overlap": 0.5,
    "window_growth": 1.0,
    "max_grad_norm": 0.0,
    "use_detail_path": False,
    "use_muon": False,
    "decay_vectors": True,
    "deep_rate": 1.0,
    "deep_supervision": 0.0,
    "skip_dropout": 0.0,
    "skip_noise": 0.0,
    "lesion_weight": 0.0,
    "volume_weight": 0.0,
    "augment_share": 0.0,
    "cavity_share": 0.0,
    "sequence_dropout": 0.0,
    "min_part_ml": 0.0,
    "min_part_probability": 0.0,
}


@dataclass(frozen=True)
class Recipe:
    bundle: str
    architecture: str
    summary: str
    reference: str
    published_dice: str  # ET / TC / WT on the BraTS 2021 validation set
    network: Config
    paper: Config
    training: Config = field(default_factory=TRAINING.copy)
    segmenting: Config = field(default_factory=SEGMENTING.copy)
    starts: tuple[str, ...] = ("init_weights",)  # the settings that name starting weights
    pretraining: Config | None = None

    @property
    def folder(self) -> Path:
        return CODE_ROOT / self.bundle


SWINBTS = Recipe(
    bundle="swinbts_bundle",
    architecture="SwinBTS",
    summary="a U of 3D Swin stages with NFCE blocks and an ETrans bottleneck",
    reference="Jiang et al. SwinBTS. Brain Sciences 12(6), 797, 2022. doi:10.3390/brainsci12060797",
    published_dice="83.21 / 84.75 / 91.83",
    network=NARROW
    | {"use_nfce": True, "bottleneck": "etrans", "bottleneck_depth": 2, "drop_path": 0.1, "dropout": 0.0},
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
    network=NARROW | {"use_conv_block": True, "use_non_local": True, "dropout": 0.0},
    paper=PUBLISHED
    | {
        "window_size": 4,
        "head_width": 32,
        "normalisation": "zscore",
        "squared_dice": False,
        "learning_rate": 4e-4,
        "weight_decay": 1e-5,
        "warmup_steps": 500,
        "epochs": 450,
        "steps_per_epoch": 1000,
    },
    training=TRAINING | {"skip_noise": 0.75},
    pretraining={
        "fold": "all",
        "seed": 0,
        "epochs": 40,
        "steps_per_epoch": 250,
        "batch_size": 2,
        "learning_rate": 4e-4,
        "weight_decay": 1e-5,
        "warmup_steps": 500,
        "max_grad_norm": 1.0,
        "use_muon": False,
        "tumour_share": 0.0,
        "mask_ratio": 0.3,
        "roi_size": [128, 128, 16],  # a small cube of brain does not show how it is turned
    },
)

RECIPES = {recipe.architecture: recipe for recipe in (SWINBTS, SWINVNETR)}


def recipe_for(network_def: Config | str) -> Recipe | None:
    """The recipe of one of our two networks, and None for any other."""
    return RECIPES.get(target_of(network_def).removeprefix("shared_networks."))
