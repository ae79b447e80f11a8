import json
import shutil

import pandas as pd
import pytest
import torch

from bundles.__main__ import main
from bundles.commands.benchmark import _probe
from bundles.core.errors import Refusal
from tests.support import ROOT, save_dataset, segment, train, weights, workflow
from tools.release import release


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
    assert f"| As they are | {dice:.3f} |" in card and "Version 0.2.0" not in card


def test_a_release_of_tuned_weights_averages_them_and_gives_the_lineage(dataset, shipped, tmp_path, monkeypatch):
    monkeypatch.setattr("tools.release.CONDITIONS", {"default": {}})
    monkeypatch.setattr("bundles.experiments.robustness.TITLES", {"plain": ""})
    monkeypatch.chdir(shipped)
    earlier = json.loads((shipped / "models/provenance.json").read_text())["lineage"]
    settings = {"dataset_dir": dataset, "fold": "all", "epochs": 1, "steps_per_epoch": 1, "roi_size": 32}
    for name, start in {"first": ".", "second": tmp_path / "first"}.items():
        workflow(shipped, "train.json", output_dir=tmp_path / name, init_weights=start, **settings).run()
    unseen = str(save_dataset(tmp_path / "unseen", [8]))
    with pytest.raises(Refusal, match="Name that run before it"):
        release(unseen, "a second", [tmp_path / "second"], shipped)
    stages = [weights(each) for each in (shipped, tmp_path / "first", tmp_path / "second")]
    release(unseen, "a second", [tmp_path / "first", tmp_path / "second"], shipped, averaged=True)
    mean = {name: (sum(stage[name].float() for stage in stages) / 3).half() for name in stages[0]}
    torch.testing.assert_close(weights(shipped), mean)
    assert any(not torch.allclose(mean[name], stages[-1][name].half(), atol=1e-4, rtol=1e-2) for name in mean)
    assert "of those of the last 3 stages.\n\n## The paper" in (shipped / "docs/README.md").read_text()
    *ancestors, last = json.loads((shipped / "models/provenance.json").read_text())["lineage"]
    count = sum(len(each["commands"]) for each in earlier)
    assert ancestors == earlier and last["steps"] == 2
    assert [command.split()[-1] for command in last["commands"]] == [f"STAGE{count}", f"STAGE{count + 1}"]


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


def test_the_benchmark_sees_each_stage_that_ready_cases_go_through(dataset, tmp_path):
    seconds = _probe("stages", case_dir=str(dataset), device="cpu", scratch=str(tmp_path))
    assert {stage for stage, spent in seconds.items() if spent <= 0} == {"Stripping", "Registering"}
