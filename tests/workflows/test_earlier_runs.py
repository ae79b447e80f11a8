"""What an earlier version stored, made by that version's own code from the git history."""

import io
import subprocess
import tarfile

import numpy as np
import pandas as pd
import pytest
import torch

from bundles.__main__ import main
from tests.support import ROOT, TINY, python, save_dataset, segment, train, voxels, weights, workflow

FORMAT_COMMITS = {1: "af187de"}
MASK = "BraTS-GLI-00009-000.nii.gz"
SETTINGS = TINY | {"epochs": 2, "steps_per_epoch": 5}
STORE = """
import sys
from contextlib import suppress
from pathlib import Path
from ignite.engine import Events
from bundles.definition.launch import open_bundle
data, settings = sys.argv[1], eval(sys.argv[2])
open_bundle(Path("swinvnetr_bundle"), ["train.json"], dataset_dir=data, output_dir="whole", **settings).run()
open_bundle(Path("whole"), ["inference.json"], dataset_dir="new", output_dir="masks", device="cpu").run()
for config, run in (("train.json", "broken"), ("pretrain.json", "pre")):
    broken = open_bundle(Path("swinvnetr_bundle"), [config], dataset_dir=data, output_dir=run, **settings)
    broken.trainer.add_event_handler(Events.EPOCH_STARTED(once=2), lambda: sys.exit(0))
    with suppress(SystemExit):
        broken.run()
"""


@pytest.fixture(scope="module", params=FORMAT_COMMITS.values())
def old(request, dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    archive = subprocess.run(["git", "archive", request.param], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("the git history is not here")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    save_dataset(folder / "new", [9])
    result = python("-c", STORE, dataset, SETTINGS, cwd=folder)
    assert result.returncode == 0, result.stderr
    assert '"format_version": 1' in (folder / "whole/run.json").read_text()
    return folder


def test_it_segments_as_it_did_and_into_its_old_output_folder(old, tmp_path):
    before = voxels(old / "masks" / MASK)
    main(["segment", str(old / "new"), str(tmp_path / "ensemble"), str(old / "whole")])
    segment(old / "whole", old / "new", tmp_path / "explained", ROOT / "swinvnetr_bundle/configs/explain.json")
    for output in (tmp_path / "ensemble", tmp_path / "explained"):
        np.testing.assert_array_equal(voxels(output / MASK), before)
        assert MASK[:-7] in (output / "report.html").read_text()
    segment(old / "whole", save_dataset(tmp_path / "more", [8]), old / "masks")
    assert pd.read_csv(old / "masks/volumes.csv").wt_ml[1] == np.count_nonzero(before) / 1000 > 0


def test_it_resumes_to_the_same_weights_and_packages(old, dataset, tmp_path):
    workflow(old / "broken", "train.json", dataset_dir=str(dataset), output_dir=str(old / "broken"), device="cpu").run()
    torch.testing.assert_close(weights(old / "broken"), weights(old / "whole"), rtol=0, atol=0)
    main(["package", str(tmp_path), f"{old / 'broken'},{old / 'whole'}"])
    assert len(list(tmp_path.glob("*.zip"))) == 2


def test_a_pre_training_resumes_and_starts_todays_network(old, dataset, tmp_path, caplog):
    where = {"dataset_dir": str(dataset), "output_dir": str(old / "pre")}
    workflow("swinvnetr_bundle", "pretrain.json", head_width="none", use_detail_path=False, **where | SETTINGS).run()
    train(dataset, tmp_path, init_weights=str(old / "pre"))
    assert "Resuming after epoch 1 of 2" in caplog.text and "all but the head's" in caplog.text
