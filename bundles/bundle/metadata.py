"""A bundle's metadata.json. Sequences, regions and tissues come from their one definition."""

from collections.abc import Iterable, Mapping
from typing import Any

from bundles.bundle.architectures import architecture_of
from bundles.bundle.config import Config, references, target_of
from bundles.bundle.stored import weights_settings
from bundles.bundle.task import Task
from bundles.version import __version__

SCHEMA = "https://github.com/Project-MONAI/MONAI-extra-test-data/releases/download/0.8.1/meta_schema_20240725.json"

CHANGELOG = {
    "0.4.0": "Weights for scans after surgery and with fewer sequences, and a recipe for a GPU",
    "0.3.0": "Configs whose parts can be replaced, and output folders that resume",
    "0.2.0": "Trained weights, explanations and reports",
    "0.1.0": "First version",
}
TESTED_VERSIONS = {
    "monai": "1.6.2",
    "torch": "2.15.0",
    "numpy": "2.6.0",
    "einops": "0.8.2",
    "filelock": "4.7.0",
    "fire": "0.7.1",
    "huggingface-hub": "2.10.0",
    "isal": "1.9.1",
    "itk": "5.4.8",
    "jinja2": "3.1.6",
    "lazy-loader": "0.6",
    "matplotlib": "3.11.2",
    "nibabel": "5.5.0",
    "packaging": "26.4",
    "pandas": "3.1.2",
    "pillow": "13.1.0",
    "platformdirs": "4.16.0",
    "pydantic": "2.14.4",
    "pytorch-ignite": "0.5.5",
    "pyyaml": "6.0.5",
    "safetensors": "0.8.0",
    "scipy": "1.18.1",
    "surface-distance": "0.1",
    "tensorboard": "2.22.0",
    "threadpoolctl": "3.8.0",
    "tqdm": "4.70.2",
}


def network_name(config: Config) -> str:
    return target_of(config["network_def"]).rsplit(".", 1)[-1] or "Network"


def network_summary(config: Config) -> str:
    architecture = architecture_of(config["network_def"])
    return f"{architecture.name}, {architecture.summary}," if architecture else network_name(config)


def version_entries(versions: Mapping[str, str]) -> dict[str, Any]:
    others = dict(versions)
    return {
        "monai_version": others.pop("monai"),
        "pytorch_version": others.pop("torch"),
        "numpy_version": others.pop("numpy"),
        "required_packages_version": others,
    }


def metadata(train: Config, versions: Mapping[str, str], scores: Mapping[str, float]) -> dict[str, Any]:
    """Describes the weights that the config `train` gives."""
    architecture, task = architecture_of(train["network_def"]), Task.of(train)
    sequences, regions = task.sequences, task.regions
    tissues = {str(value): name for value, name in regions.part_names.items()}
    used = references(train)
    dropout = train["sequence_dropout"] if "sequence_dropout" in used and sequences[1:] else 0
    subsets = train["sequence_subsets"] if "sequence_subsets" in used and dropout else []
    patch = {"spatial_shape": train["roi_size"]}  # any size works, but onnx_export takes its default from here
    return {
        "schema": SCHEMA,
        "name": f"{network_name(train)} brain tumour segmentation",
        "version": __version__,
        "changelog": CHANGELOG,
        **version_entries(versions),
        "task": "Segmentation of glioma in skull-stripped, co-registered brain MRI",
        "description": f"{network_summary(train)} for 3D brain tumour segmentation",
        "authors": "The Swin BraTS bundles contributors",
        "copyright": "Copyright (c) the Swin BraTS bundles contributors",
        "data_type": "nibabel",
        "image_classes": f"{len(sequences)} channels: {', '.join(sequences)}",
        "label_classes": ", ".join(f"{value} {name}" for value, name in tissues.items()),
        "pred_classes": f"{len(regions)} channels of logits, each for its own sigmoid: {', '.join(regions.spelled)}",
        "eval_metrics": dict(scores),
        "intended_use": "Research only. This is not a medical device.",
        "references": [architecture.reference] if architecture else [],
        "bundle_id": train["launch"]["bundle_id"],
        "model_settings": weights_settings(train),
        "sequence_dropout": dropout,
        "sequence_subsets": [each for each in subsets if set(each) < set(sequences)],
        "network_data_format": {
            "inputs": {
                "image": _tensor("magnitude", len(sequences), _numbered(sequences)) | {"modality": "MR"} | patch
            },
            # MONAI Label reads the label map's values from the first output, so they stand in for its channels.
            "outputs": {"pred": _tensor("segmentation", len(regions), tissues) | patch},
            "post_processed_outputs": {
                "pred": _tensor("labels", 1, tissues)
                | {"dtype": "uint8", "value_range": [0, len(regions.parts)], "is_patch_data": False}
            },
        },
    }


def _numbered(names: Iterable[str]) -> dict[str, str]:
    return {str(index): name for index, name in enumerate(names)}


def _tensor(kind: str, channels: int, meanings: Mapping[str, str]) -> dict[str, Any]:
    return {
        "type": "image",
        "format": kind,
        "num_channels": channels,
        "spatial_shape": ["*", "*", "*"],
        "dtype": "float32",
        "value_range": [],
        "is_patch_data": True,
        "channel_def": dict(meanings),
    }
