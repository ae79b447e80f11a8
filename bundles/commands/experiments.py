"""Several trainings as one command. Each is an ordinary run, so the same command resumes them all."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fire.parser import DefaultParseValue

from bundles.definition.launch import open_bundle, refuse_unknown
from bundles.files import read_json
from bundles.processes import on_first_process
from bundles.scoring.sheet import SCORE_COLUMNS, SCORES_TABLE
from bundles.tables import read_table, write_table
from bundles.training.run import SPLIT_FILE

PATH_SETTINGS = ("init_weights", "imagenet_weights", "cache_dir")


def training_options(bundle: Path, given: Mapping[str, str]) -> dict[str, Any]:
    """Command-line text -> settings of train.json, read as `monai.bundle run` reads them."""
    refuse_unknown(given, [name for name in read_json(bundle / "configs/train.json") if name != "fold"])
    return {name: text if name in PATH_SETTINGS else DefaultParseValue(text) for name, text in given.items()}


def train_folds(
    bundle: Path, paper: bool, folder: Path, folds: Sequence[int], settings: Mapping[str, Any]
) -> list[Path]:
    """Trains folder/fold_N for each fold, and pools their validation scores in folder/scores.csv."""
    runs = [folder / f"fold_{fold}" for fold in folds]
    for fold, run in zip(folds, runs, strict=True):
        configs = ["train.json", "paper.json"] if paper else ["train.json"]
        open_bundle(bundle, configs, **settings, fold=fold, output_dir=run).run()
    pool_scores(runs, folder)
    return runs


def score_under_noise(run: Path, noise_sigma: float, options: Mapping[str, Any]) -> Path:
    """Evaluates a run's validation cases again with noise, into run/noise_SIGMA."""
    carried = ("dataset_dir", "labels", "sequence_order", "check_swaps", "device", "amp")
    settings = {name: options[name] for name in carried if name in options} | {"noise_sigma": noise_sigma}
    folder, validation = run / f"noise_{noise_sigma:g}", set(read_json(run / SPLIT_FILE)["validation"])
    workflow = open_bundle(run, ["inference.json", "evaluate.json"], output_dir=folder, **settings)
    workflow.dataset.data = [case for case in workflow.dataset.data if case.id in validation]
    workflow.run()
    return folder


def pool_scores(sources: Sequence[Path], folder: Path) -> None:
    def write() -> None:
        rows = [row for source in sources for row in read_table(source / SCORES_TABLE)]
        write_table(folder / SCORES_TABLE, SCORE_COLUMNS, sorted(rows, key=lambda row: row["case"]))

    on_first_process(write)
