"""Two real gloo processes under torchrun."""

import json
import socket

import numpy as np
import pandas as pd
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.support import ROOT, TINY, options, python, save_dataset, segment, train, voxels, weights

DIE_AT_STEP_5 = {
    "imports": ["$import os", "$import ignite"],
    "step_5": "$ignite.engine.Events.ITERATION_STARTED(once=5)",
    "run": ["$@train#trainer.add_event_handler(@step_5, lambda: os._exit(9))", "$@train#trainer.run()"],
}


def torchrun(run_id, configs, root, **settings):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launcher = options(nproc_per_node=2, master_addr="127.0.0.1", master_port=port)
    arguments = options(config_file=[str(root / "configs" / name) for name in configs], **settings)
    return python("-m", "torch.distributed.run", *launcher, "-m", "monai.bundle", "run", run_id, *arguments, cwd=root)


@pytest.fixture(autouse=True)
def _loopback_only(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", next(name for _, name in socket.if_nameindex() if name.startswith("lo")))


def test_two_processes_train_and_resume_as_one_with_twice_the_batch(dataset, trained_run, tmp_path):
    """Without Dice and dropout, which are per process, the two are the same sum. There is one validation case."""
    run, crash = tmp_path / "two", tmp_path / "crash.json"
    settings = TINY | {"epochs": 2, "steps_per_epoch": 3, "fold": 1, "feature_size": 16, "init_weights": trained_run}
    settings |= {"learning_rate": 1e-4, "batch_size": 1, "skip_dropout": 0, "skip_noise": 0}
    # Attention over one token has only rounding for a gradient, which Adam would scale up to whole steps.
    settings |= {"roi_size": 64}
    loss = {"_target_": "monai.losses.FocalLoss", "gamma": 0}
    (tmp_path / "loss.json").write_text(json.dumps({"loss": loss}))
    crash.write_text(json.dumps(DIE_AT_STEP_5))
    configs = ["train.json", "multi_gpu_train.json", tmp_path / "loss.json"]

    def launch(*more):
        return torchrun(
            "run", [*configs, *more], ROOT / "swinvnetr_bundle", dataset_dir=dataset, output_dir=run, **settings
        )

    result = launch(crash)
    assert result.returncode != 0 and "Epoch 1/2" in result.stdout, result.stderr
    result = launch()
    assert result.returncode == 0, result.stderr
    assert "Resuming after epoch 1 of 2" in result.stdout and result.stdout.count("Epoch 2/2") == 1

    alone = train(dataset, tmp_path / "one", loss=loss, **settings | {"batch_size": 2})
    two, one = (weights(folder, "checkpoints/last.pt") for folder in (run, alone))
    moved, apart = (
        torch.cat([(two["network"][name] - other[name]).flatten() for name in other]).norm()
        for other in (weights(trained_run), one["network"])
    )
    assert apart < 0.02 * moved
    assert two["best_metric"] == pytest.approx(one["best_metric"], abs=1e-3)
    assert len(pd.read_csv(run / "scores.csv")) == 3
    assert len(list((run / "tensorboard").iterdir())) == 2  # one for each launch
    assert EventAccumulator(str(run / "tensorboard")).Reload().Scalars("train/loss")[-1].step == 6


def test_two_processes_share_three_cases_and_write_one_table(trained_run, tmp_path):
    data = save_dataset(tmp_path / "data", [7, 8, 9])
    configs = ["inference.json", "evaluate.json"]
    result = torchrun("evaluating", configs, trained_run, dataset_dir=data, output_dir=tmp_path / "two", device="cpu")
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("ml of tumour") == 3
    alone = segment(trained_run, data, tmp_path / "one", "evaluate.json")
    for table in ("volumes.csv", "scores.csv"):
        assert (tmp_path / "two" / table).read_text() == (alone / table).read_text()
    for mask in alone.glob("*.nii.gz"):
        np.testing.assert_array_equal(voxels(tmp_path / "two" / mask.name), voxels(mask))


def test_two_processes_pretrain(dataset, tmp_path):
    settings = {"feature_size": 8, "roi_size": 32, "epochs": 1, "steps_per_epoch": 3, "device": "cpu"}
    configs, root = ["pretrain.json", "multi_gpu_train.json"], ROOT / "swinvnetr_bundle"
    result = torchrun("pretraining", configs, root, dataset_dir=dataset, output_dir=tmp_path, **settings)
    assert result.returncode == 0, result.stderr
    assert "  processes: 2\n" in result.stdout and result.stdout.count("Epoch 1/1: loss") == 1
    (saved,) = weights(tmp_path, "pretrained.pt").values()
    trained = weights(tmp_path, "checkpoints/last.pt")["network"]
    torch.testing.assert_close(saved, {name: trained[f"network.{name}"] for name in saved})
