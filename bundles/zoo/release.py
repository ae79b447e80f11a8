"""Makes a run's weights the shipped ones: `python -m bundles.zoo.release TEST_DATA COMPUTE RUN [RUN ...]`.

The runs are the stages of one training, in order. The scores are measured on the float16 weights as they ship.
"""

import hashlib
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bundles.cases.discovery import find_cases
from bundles.cases.sequences import SEQUENCES
from bundles.cases.stamp import VOLUMES_TABLE
from bundles.definition.launch import open_bundle
from bundles.definition.recipes import RECIPES, Recipe
from bundles.definition.settings import TrainingSettings
from bundles.definition.shipped import CARD_METRICS, PROVENANCE_FILE
from bundles.definition.weights import WEIGHTS_FILE, load_tensors, read_trained_on, save_tensors, write_trained_on
from bundles.definition.wiring import CLEANING_SETTINGS
from bundles.definition.writer import write_shipped
from bundles.files import read_json, write_json
from bundles.scoring.saved import read_scores
from bundles.scoring.sheet import SCORES_TABLE
from bundles.scoring.statistics import mean_interval
from bundles.training.run import MAY_CHANGE, RECORD_FILE, SPLIT_FILE

CONDITIONS: dict[str, dict[str, Any]] = {
    "default": {},
    **{f"Noise of {sigma}%": {"noise_sigma": sigma} for sigma in (5, 10)},
    **{f"Without {sequence}": {"allow_missing": True, "without": sequence} for sequence in SEQUENCES},
}


def release(test_data: str, compute: str, runs: list[Path]) -> None:
    stages = [TrainingSettings(**read_json(run / RECORD_FILE)["settings"]) for run in runs]
    recipe = RECIPES[stages[-1].architecture]
    root, weights = recipe.folder, load_tensors(runs[-1] / WEIGHTS_FILE)
    save_tensors(root / WEIGHTS_FILE, {name: tensor.half() for name, tensor in weights.items()})
    write_trained_on(root, read_trained_on(runs[-1]))
    provenance = {
        "sha256": hashlib.sha256((root / WEIGHTS_FILE).read_bytes()).hexdigest(),
        "parameters": sum(tensor.numel() for tensor in weights.values()),
        "commands": [_command(recipe, stage, number) for number, stage in enumerate(stages, start=1)],
        "steps": sum(stage.total_steps for stage in stages),
        "compute": compute,
        "training_cases": len(read_json(runs[-1] / SPLIT_FILE)["training"]),
        "test_cases": len(find_cases(test_data)),
        "test_scores": {name: _measure(root, test_data, **settings) for name, settings in CONDITIONS.items()},
    }
    write_json(root / PROVENANCE_FILE, provenance)
    write_shipped(root, recipe)


def _command(recipe: Recipe, stage: TrainingSettings, number: int) -> str:
    ignored = {*MAY_CHANGE, *CLEANING_SETTINGS, "init_weights"}
    default, given = (settings.model_dump(mode="json", exclude=ignored) for settings in (recipe.settings(), stage))
    options = {"output_dir": f"STAGE{number}"} | {
        name: value for name, value in given.items() if value != default[name]
    }
    if stage.init_weights:
        options["init_weights"] = f"STAGE{number - 1}"
    command = "python -m monai.bundle run training --config_file configs/train.json --dataset_dir DATA"
    return " ".join([command, *(f"--{name} {value}" for name, value in options.items())])


def _measure(root: Path, test_data: str, without: str | None = None, **settings: Any) -> dict[str, Any]:
    """[mean, low, high] by metric and region, and for the mean over each case's regions."""
    with TemporaryDirectory() as folder:
        workflow = open_bundle(
            root,
            ["inference.json", "evaluate.json"],
            dataset_dir=test_data,
            output_dir=folder,
            report=False,
            **settings,
        )
        workflow.dataset.data = [case.without(without) if without else case for case in workflow.dataset.data]
        workflow.run()
        if "seen in training" in Path(folder, VOLUMES_TABLE).read_text():
            raise SystemExit("The weights were trained on some of the test cases.")
        scores = read_scores(Path(folder, SCORES_TABLE)).dropna()
    measured: dict[str, Any] = {}
    for metric in CARD_METRICS:
        cases = {**dict(list(scores[metric].groupby("region"))), "mean": scores[metric].groupby("case").mean()}
        intervals = {name: (values.mean(), *mean_interval(values.to_numpy())) for name, values in cases.items()}
        measured[metric] = {name: [round(float(value), 6) for value in each] for name, each in intervals.items()}
    return measured


if __name__ == "__main__":
    release(sys.argv[1], sys.argv[2], [Path(name) for name in sys.argv[3:]])
