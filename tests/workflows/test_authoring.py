import json
import shutil

import pandas as pd
import pytest
import torch

from bundles.__main__ import main
from bundles.authoring.release import release
from bundles.core.errors import Refusal
from tests.support import ROOT, save_dataset, segment, train, weights


@pytest.fixture
def shipped(tmp_path):
    return shutil.copytree(ROOT / "swinvnetr_bundle", tmp_path / "shipped", ignore=shutil.ignore_patterns("runs"))


def test_a_release_ships_the_runs_weights_with_the_scores_that_they_give(trained_run, shipped, tmp_path):
    unseen = save_dataset(tmp_path / "unseen", [8, 9])
    release(str(unseen), "a minute", [trained_run], shipped)
    torch.testing.assert_close(weights(shipped), {name: tensor.half() for name, tensor in weights(trained_run).items()})
    dice = pd.read_csv(segment(shipped, unseen, tmp_path / "out", "evaluate.json") / "scores.csv").dice.mean()
    metadata = json.loads((shipped / "configs/metadata.json").read_text())
    assert metadata["eval_metrics"]["mean_dice"] == pytest.approx(dice, abs=1e-5)
    card = (shipped / "docs/README.md").read_text()
    assert f"{dice:.3f}" in card and "--steps_per_epoch 75" in card and "--feature_size 16" in card


def test_a_release_that_is_refused_changes_nothing(trained_run, dataset, shipped, tmp_path):
    before = {path: path.read_bytes() for path in shipped.rglob("*.*")}
    with pytest.raises(Refusal, match="trained on some of the test cases"):
        release(str(dataset), "a minute", [trained_run], shipped)
    edited = train(dataset, tmp_path / "run", **{"loss#gamma": 2.0})
    with pytest.raises(Refusal, match=r"edited config: loss#gamma 0.0 \(now 2.0\)"):
        release(str(dataset), "a minute", [edited], shipped)
    assert {path: path.read_bytes() for path in shipped.rglob("*.*")} == before


def test_the_benchmark_gives_each_time_as_a_share_of_the_baselines(capsys):
    main(["benchmark", "--size", "64", "--repeats", "1", "--baselines", "SegResNet"])
    rows = {
        " ".join(words[:-3]): words[-3:] for line in capsys.readouterr().out.splitlines()[4:] if (words := line.split())
    }
    assert {name.split(",")[0] for name in rows} == {"SwinBTS", "SwinVNETR", "SegResNet"}
    baseline, rounding = float(rows["SegResNet"][0]), 0.0005
    for seconds, gigabytes, share in (map(float, row) for row in rows.values()):
        assert (seconds - rounding) / (baseline + rounding) - rounding <= share
        assert share <= (seconds + rounding) / (baseline - rounding) + rounding
        assert 0.2 < gigabytes < 4
