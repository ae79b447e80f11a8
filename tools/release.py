"""Makes a run's weights the shipped ones: `python -m tools.release TEST_DATA COMPUTE RUN [RUN ...] [--averaged]`.

The runs are the stages of one training, in order. The first starts from nothing or, by `--init_weights .`, from the
shipped weights, whose lineage it then continues. The scores are measured on the float16 weights as they ship, in a
copy of the bundle. The bundle itself changes only once every check has passed.
"""

import argparse
from contextlib import nullcontext, suppress
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from bundles.adapters.contents import bundle_files
from bundles.bundle.architectures import Architecture, architecture_of
from bundles.bundle.bundle import Bundle
from bundles.bundle.config import Config, differences, is_literal
from bundles.bundle.layout import METADATA_FILE, PROVENANCE_FILE, SPLIT_FILE, TRAINED_ON_FILE, WEIGHTS_FILE
from bundles.bundle.migrations.runs import read_record
from bundles.bundle.provenance import read_trained_on, write_trained_on
from bundles.bundle.stored import CLEANING_SETTINGS, model_of, portable, recipe_of
from bundles.bundle.weights import load_tensors, save_tensors
from bundles.core.errors import Refusal, exit_on_refusal
from bundles.core.sequences import SEQUENCES
from bundles.experiments.robustness import robustness
from bundles.finding.discovery import find_cases
from bundles.formats.files import file_digest, read_json, write_bytes, write_json
from bundles.labels.regions import REGIONS
from bundles.results.folder import OutputFolder
from bundles.scoring.saved import read_scores
from bundles.scoring.sheet import SCORES_TABLE
from bundles.scoring.statistics import bootstrap_interval
from bundles.training.card import CARD_METRICS
from bundles.version import __version__
from tools.write_cards import write_shipped

# Chosen on validation patients, for the shipped weights.
SUBSETS = [["T1c"], ["FLAIR"]]  # any sequences that hold one of these are taken
CORRECTION = {"et_logit_per_mm": 0.3}

CONDITIONS: dict[str, dict[str, Any]] = {
    "default": {},
    **{f"Noise of {sigma}%": {"noise_sigma": sigma} for sigma in (5, 10)},
    **{
        f"From {', '.join(kept)}": {"allow_missing": True, "kept": kept}
        for count in (3, 2, 1)
        for kept in combinations(SEQUENCES, count)
        if count == 3 or any(set(subset) <= set(kept) for subset in SUBSETS)
    },
}


def release(test_data: str, compute: str, runs: list[Path], into: Path | None = None, averaged: bool = False) -> None:
    """Scores a run's weights, and ships them if every check passes.

    Args:
        into: the bundle's folder, by default the one in this clone.
        averaged: ship the mean of the runs' weights and of the shipped ones, if the first run started from those.
    """
    stages = [Bundle.named(run) for run in runs]
    if (architecture := architecture_of(stages[-1].configs["train.json"]["network_def"])) is None:
        raise Refusal(f"{runs[-1]} is neither SwinBTS nor SwinVNETR, so it cannot be shipped.")
    root = into or architecture.folder
    ancestors = _ancestors(runs[0], root)
    first = 1 + sum(len(ancestor["commands"]) for ancestor in ancestors)
    commands = [_command(architecture, stage, number) for number, stage in enumerate(stages, start=first)]
    shipped = Bundle(architecture.folder).configs["train.json"]
    cleaning: Config = {name: shipped[name] for name in CLEANING_SETTINGS} | CORRECTION
    sources = ([root, *runs] if ancestors else runs) if averaged else runs[-1:]
    weights, trained = _mean_weights(sources), [stage.configs["train.json"] for stage in stages]
    with TemporaryDirectory() as scratch:
        trial = Path(scratch)
        for name, content in bundle_files(stages[-1]).items():
            write_bytes(trial / name, content)
        save_tensors(trial / WEIGHTS_FILE, {name: tensor.half() for name, tensor in weights.items()})
        write_json(trial / METADATA_FILE, read_json(trial / METADATA_FILE) | {"sequence_subsets": SUBSETS})
        write_trained_on(trial, read_trained_on(runs[-1]))
        training = {
            "version": __version__,
            "commands": commands,
            "steps": sum(config["epochs"] * config["steps_per_epoch"] for config in trained),
            "compute": compute,
            "cases": len(read_json(runs[-1] / SPLIT_FILE)["training"]),
            "stages_averaged": len(sources),
        }
        scores = {name: _measure(trial, test_data, **cleaning, **settings) for name, settings in CONDITIONS.items()}
        provenance = {
            "sha256": file_digest(trial / WEIGHTS_FILE),
            "parameters": sum(tensor.numel() for tensor in weights.values()),
            "settings": {name: value for name, value in model_of(trained[-1]).items() if is_literal(value)} | cleaning,
            "sequence_subsets": SUBSETS,
            "lineage": [*ancestors, training],
            "test_cases": len(find_cases(test_data)),
            "test_scores": scores,
            "robustness": robustness([trial], trial / "robustness", dataset_dir=test_data, **cleaning),
        }
        for file in (WEIGHTS_FILE, TRAINED_ON_FILE):
            write_bytes(root / file, (trial / file).read_bytes())
    write_json(root / PROVENANCE_FILE, provenance)
    write_shipped(root, architecture, provenance)


def _mean_weights(bundles: list[Path]) -> dict[str, torch.Tensor]:
    """Averages stages of one training, tensor by tensor (Izmailov et al., 2018)."""
    stages = [load_tensors(bundle / WEIGHTS_FILE) for bundle in bundles]
    return {name: torch.stack([stage[name].float() for stage in stages]).mean(dim=0) for name in stages[0]}


def _ancestors(run: Path, root: Path) -> list[dict[str, Any]]:
    if (start := read_record(run)["settings"].get("init_weights")) not in (None, "."):
        raise Refusal(f"{run} started from {start}. Name that run before it, so that the card can give the lineage.")
    return read_json(root / PROVENANCE_FILE)["lineage"] if start else []


def _command(architecture: Architecture, stage: Bundle, number: int) -> str:
    """The command of one stage of training.

    The model card can give a stage only as the shipped config with other settings.
    """
    record = read_record(stage.root)
    if not record["finished"]:
        raise Refusal(f"{stage.root} is not finished. Resume it first.")
    default, given = (
        recipe_of(portable(configs["train.json"])) for configs in (Bundle(architecture.folder).configs, stage.configs)
    )
    changed: Config = {name: value for name, value in given.items() if is_literal(value) and value != default.get(name)}
    if edits := differences(default | changed, given):
        raise Refusal(
            f"{stage.root} was trained with an edited config: {', '.join(edits)}. Change the shipped train.json too."
        )
    learned = {name: value for name, value in changed.items() if name not in CLEANING_SETTINGS}
    options = {"output_dir": f"STAGE{number}"} | learned
    if record["settings"].get("init_weights"):
        options["init_weights"] = f"STAGE{number - 1}"
    if record["settings"].get("restart_deepest"):
        options["restart_deepest"] = True
    texts = {name: ",".join(map(str, value)) if isinstance(value, list) else value for name, value in options.items()}
    command = "python -m monai.bundle run training --config_file configs/train.json --dataset_dir DATA"
    return " ".join([command, *(f"--{name} {text}" for name, text in texts.items())])


def _measure(root: Path, test_data: str, kept: tuple[str, ...] = (), **settings: Any) -> dict[str, Any]:
    """Measures the weights: [mean, low, high] by metric and region, and for the mean over each case's regions."""
    cases = [case.with_only(kept) if kept else case for case in find_cases(test_data)]
    with TemporaryDirectory() as folder:
        config = Bundle(root).open(
            "inference.json", "evaluate.json", cases=cases, output_dir=folder, report=False, **settings
        )
        with suppress(Refusal) if kept else nullcontext():  # from fewer sequences, a refused case scores as missed
            config.run("evaluator")
        records = OutputFolder(Path(folder)).records()
        if any(record.scores and record.scores.trained_on for record in records):
            raise Refusal("the weights were trained on some of the test cases.")
        scores = read_scores(Path(folder, SCORES_TABLE)).dropna()
    missing = tuple(name for name in SEQUENCES if kept and name not in kept)
    scores = scores[scores.index.get_level_values("region").isin(REGIONS.assessable(missing))]
    measured: dict[str, Any] = {}
    if refused := sum(not record.mask for record in records):
        measured["refused"] = refused
    for metric in CARD_METRICS:
        parts = {**dict(list(scores[metric].groupby("region"))), "mean": scores[metric].groupby("case").mean()}
        intervals = {name: (values.mean(), *bootstrap_interval(values.to_numpy())) for name, values in parts.items()}
        measured[metric] = {name: [round(float(value), 6) for value in each] for name, each in intervals.items()}
    return measured


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test_data")
    parser.add_argument("compute")
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--averaged", action="store_true")
    with exit_on_refusal():
        release(**vars(parser.parse_args()))
