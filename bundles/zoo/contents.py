"""The files that make up a bundle once it leaves its folder."""

from pathlib import Path

from bundles.definition.metadata import METADATA_FILE, TESTED_VERSIONS
from bundles.definition.recipes import CODE_ROOT
from bundles.definition.weights import TRAINED_ON_FILE, WEIGHTS_FILE
from bundles.files import json_text, read_json
from bundles.training.run import RECORD_FILE

CODE_PACKAGES, CODE_SUFFIXES = ("bundles", "shared_networks"), (".py", ".html", ".css", ".js")
CONFIGS = ("train", "paper", "multi_gpu_train", "pretrain", "inference", "evaluate", "explain")
AS_THEY_ARE = ("LICENSE", "configs/logging.conf", "docs/README.md", "docs/data_license.txt", WEIGHTS_FILE.as_posix())
LOCAL_PATHS = ("dataset_dir", "output_dir", "cache_dir", "init_weights", "imagenet_weights")

Files = dict[str, bytes]


def bundle_files(root: Path) -> Files:
    """Named one by one, so that a run's checkpoints, split, scores and logs cannot come along."""
    metadata = read_json(root / METADATA_FILE)
    # Hashed case ids can be guessed, so they travel only where the data is public.
    is_public = "weights" in metadata and not (root / RECORD_FILE).exists()
    names = [*AS_THEY_ARE, *[TRAINED_ON_FILE.as_posix()] * is_public]
    files = {name: (root / name).read_bytes() for name in names if (root / name).is_file()}
    for name in (f"configs/{config}.json" for config in CONFIGS):
        if (root / name).is_file():
            config = read_json(root / name)
            local = {key: None for key in LOCAL_PATHS if key in config and name != "configs/paper.json"}
            files[name] = json_text(config | local | ({"bundle_root": "."} if "bundle_root" in config else {})).encode()

    needed = {name: version for name, version in TESTED_VERSIONS.items() if name not in ("monai", "torch", "numpy")}
    metadata["required_packages_version"] = needed | metadata["required_packages_version"]  # an old run lists fewer
    return files | {METADATA_FILE.as_posix(): json_text(metadata).encode()}


def code_files() -> Files:
    paths = (path for package in CODE_PACKAGES for path in (CODE_ROOT / package).rglob("*"))
    return {path.relative_to(CODE_ROOT).as_posix(): path.read_bytes() for path in paths if path.suffix in CODE_SUFFIXES}
