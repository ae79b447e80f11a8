"""What an earlier version stored, made by that version's own code from the git history."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from ignite.engine import Events

from bundles.__main__ import main
from tests.support import ROOT, TINY, check_out, python, save, save_dataset, segment, train, voxels, weights, workflow

FORMAT_COMMITS = {1: "af187de", 2: "a42daba"}
CHECKPOINT = "checkpoints/last.pt"
MASK = "BraTS-GLI-00009-000.nii.gz"
SETTINGS = TINY | {"epochs": 2, "steps_per_epoch": 5}
STORE = """
import sys
from contextlib import suppress
from pathlib import Path
from ignite.engine import Events
from bundles.__main__ import COMMANDS, main
from bundles.definition.launch import open_bundle
data, given, by_size = sys.argv[1], eval(sys.argv[2]), eval(sys.argv[3])
for config, whole, broken in (("train.json", "whole", "broken"), ("pretrain.json", "pre_whole", "pre_broken")):
    settings = given | (by_size if config == "train.json" else {})
    open_bundle(Path("swinvnetr_bundle"), [config], dataset_dir=data, output_dir=whole, **settings).run()
    made = open_bundle(Path("swinvnetr_bundle"), [config], dataset_dir=data, output_dir=broken, **settings)
    made.trainer.add_event_handler(Events.EPOCH_STARTED(once=2), lambda: sys.exit(0))
    with suppress(SystemExit):
        made.run()
with suppress(SystemExit):
    open_bundle(Path("whole"), ["inference.json", "evaluate.json"], dataset_dir="new", output_dir="masks").run()
if "package" in [command.__name__ for command in COMMANDS]:
    main(["package", "dist", "whole"])
"""


@pytest.fixture(scope="module", params=FORMAT_COMMITS)
def stored(request, dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp(f"format_{request.param}_")
    check_out(FORMAT_COMMITS[request.param], folder)
    next(save_dataset(folder / "new", [7, 8, 9]).glob("*7*/*t2w*")).write_bytes(b"")
    by_size = {"min_part_probability": 0} if request.param == 2 else {}  # the rule for specks that is still the same
    result = python("-c", STORE, dataset, SETTINGS, by_size, cwd=folder)
    assert result.returncode == 0, result.stderr
    assert json.loads((folder / "whole/run.json").read_text())["format_version"] == request.param
    return folder


@pytest.fixture
def old(stored, tmp_path):
    """A copy of one of the stored folders, free to be changed."""
    return lambda name: shutil.copytree(stored / name, tmp_path / name)


def files_of(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_our_commands_read_a_run_as_it_is(stored, tmp_path):
    before, case = files_of(stored / "whole"), stored / "new" / MASK[:-7]
    main(["segment", str(case), str(tmp_path / "out"), str(stored / "whole")])
    np.testing.assert_array_equal(voxels(tmp_path / "out" / MASK), voxels(stored / "masks" / MASK))
    main(["package", str(tmp_path / "dist"), str(stored / "whole")])
    shutil.unpack_archive(next(tmp_path.glob("dist/*.zip")), tmp_path / "zoo")
    segment(next(tmp_path.glob("zoo/*")), case, tmp_path / "again", "explain.json")
    np.testing.assert_array_equal(voxels(tmp_path / "again" / MASK), voxels(stored / "masks" / MASK))
    assert files_of(stored / "whole") == before


def test_upgrade_keeps_edits_and_the_old_files(old, stored, tmp_path, caplog):
    run = old("whole")
    config = json.loads((run / "configs/inference.json").read_text())
    config["postprocessing"]["transforms"].append({"_target_": "MapLabelValued", "keys": "pred"})
    config["postprocessing"]["transforms"][-1] |= {"orig_labels": [1, 3], "target_labels": [2, 2]}
    (run / "configs/inference.json").write_text(json.dumps(config))
    before = files_of(run / "configs")
    for _ in range(2):
        main(["upgrade", str(run)])
    (kept,) = run.glob("format_*")
    assert files_of(kept / "configs") == before and caplog.messages[-1] == "It needs no upgrade"
    output = segment(run, stored / "new" / MASK[:-7], tmp_path / "out")
    np.testing.assert_array_equal(voxels(output / MASK), 2 * (voxels(stored / "masks" / MASK) > 0))


def assert_resumes_as_it_would_have_gone_on(run, whole, dataset, config="train.json"):
    """It starts from exactly what was stored. Today's sums are in another order, so it ends a rounding away."""
    before, made = weights(run, CHECKPOINT), workflow(run, config, dataset_dir=dataset, output_dir=run, device="cpu")

    checked = []

    def check_state(trainer):
        checked.append(trainer.state.epoch)
        assert trainer.state.epoch == 2 and trainer.optimizer.state
        torch.testing.assert_close(dict(trainer.network.state_dict()), dict(before["network"]), rtol=0, atol=0)
        torch.testing.assert_close(
            trainer.optimizer.state_dict()["state"], before["optimizer"]["state"], rtol=0, atol=0
        )

    made.trainer.add_event_handler(Events.EPOCH_STARTED, check_state)
    made.run()
    assert checked == [2]
    if whole is None:
        return
    start, now, then = (
        torch.cat([tensor.flatten() for tensor in each["network"].values()])
        for each in (before, weights(run, CHECKPOINT), weights(whole, CHECKPOINT))
    )
    assert (now - then).norm() < 0.1 * (then - start).norm()  # Muon magnifies rounding some hundred times


def test_an_unfinished_run_resumes_and_says_so_if_its_augmentation_is_gone(old, stored, dataset, caplog):
    is_gone = "RandScannerd" in ((run := old("broken")) / "configs/train.json").read_text()
    main(["upgrade", str(run)])
    assert ("goes on with today's" in caplog.text) == is_gone
    assert_resumes_as_it_would_have_gone_on(run, None if is_gone else stored / "whole", dataset)


def test_masks_are_measured_in_place_the_first_time(old, stored):
    before = pd.read_csv((folder := old("masks")) / "volumes.csv", index_col="case")
    main(["measure", str(folder), str(stored / "new"), "--output_dir", str(folder)])
    pd.testing.assert_series_equal(pd.read_csv(folder / "volumes.csv", index_col="case").wt_ml, before.wt_ml)
    assert (folder / "report.html").read_text().count(" data-drawn>") == len(before)


def test_a_pre_training_resumes_and_starts_todays_network(old, stored, dataset, tmp_path, caplog):
    run = old("pre_broken")
    main(["upgrade", str(run)])
    assert_resumes_as_it_would_have_gone_on(run, stored / "pre_whole", dataset, "pretrain.json")
    train(dataset, tmp_path / "run", init_weights=str(stored / "pre_whole"))
    assert "Resuming after epoch 1 of 2" in caplog.text and "all but the head's" in caplog.text


def test_an_output_folder_keeps_its_rows_refusals_scores_and_pictures(old, stored, tmp_path):
    folder, edited = old("masks"), "BraTS-GLI-00008-000"
    before = {name: pd.read_csv(folder / f"{name}.csv", index_col="case") for name in ("volumes", "refused", "scores")}
    save(folder / f"{edited}.nii.gz", 0 * voxels(folder / f"{edited}.nii.gz"))
    main(["segment", str(save_dataset(tmp_path / "more", [10])), str(folder), str(stored / "whole")])
    after = {name: pd.read_csv(folder / f"{name}.csv", index_col="case") for name in before}
    pd.testing.assert_frame_equal(after["refused"], before["refused"])
    pd.testing.assert_frame_equal(after["scores"].drop("BraTS-GLI-00010-000"), before["scores"].drop(edited))
    assert after["volumes"].wt_ml.tolist()[:2] == [0, before["volumes"].wt_ml[MASK[:-7]]]
    assert "has been edited" in after["volumes"].warnings[edited] and len(after["volumes"]) == 3
    assert (folder / "report.html").read_text().count(" data-drawn>") == 1 + (stored / "masks/report.html").exists()


def test_an_output_folder_opens_whole_after_a_spreadsheet_has_saved_its_volumes(old, stored):
    path = (folder := old("masks")) / "volumes.csv"
    before = pd.read_csv(path, index_col="case").assign(warnings="T2 and FLAIR may be swapped")
    before.assign(note="seen").to_csv(path, sep=";", decimal=",", encoding="utf-8-sig")
    saved = path.read_bytes()
    main(["measure", str(folder), "--output_dir", str(folder)])
    pd.testing.assert_frame_equal(pd.read_csv(path, index_col="case")[before.columns], before)
    assert (folder / "volumes.kept.csv").read_bytes() == saved


def test_an_old_archive_is_read_and_upgraded_with_its_code(stored, tmp_path):
    if not (archives := list(stored.glob("dist/*.zip"))):
        pytest.skip("this format had no archives")
    shutil.unpack_archive(archives[0], tmp_path / "zoo")
    (root,), case = tmp_path.glob("zoo/*"), stored / "new" / MASK[:-7]
    main(["segment", str(case), str(tmp_path / "read"), str(root), "--report", "false"])
    main(["upgrade", str(root)])
    where = ("--config_file", "configs/inference.json", "--dataset_dir", case, "--output_dir", tmp_path / "upgraded")
    result = python("-m", "monai.bundle", "run", "inference", *where, cwd=root)
    assert result.returncode == 0, result.stderr
    assert (root / "bundles/version.py").read_text() == (ROOT / "bundles/version.py").read_text()
    for name in ("read", "upgraded"):
        np.testing.assert_array_equal(voxels(tmp_path / name / MASK), voxels(stored / "masks" / MASK))


class TestVersion030:
    """What it stored runs as it is."""

    STORE = """
import json, sys
from contextlib import suppress
from ignite.engine import Events
from bundles.__main__ import main
from bundles.models.bundle import Bundle
given = eval(sys.argv[1]) | {"dataset_dir": "list.json", "skip_dropout": 0, "skip_noise": 0}
Bundle.named("swinvnetr_bundle").open("train.json", output_dir="whole", **given).run("train#trainer")
trainer = Bundle.named("swinvnetr_bundle").open("train.json", output_dir="broken", **given)["train#trainer"]
trainer.add_event_handler(Events.EPOCH_STARTED(once=2), lambda: sys.exit(0))
with suppress(SystemExit):
    trainer.run()
main(["segment", "new", "masks", "swinvnetr_bundle", "--allow_missing", "true", "--device", "cpu"])
"""

    @pytest.fixture(scope="class")
    def stored(self, dataset, tmp_path_factory):
        check_out("8b684cd", folder := tmp_path_factory.mktemp("version_030_"))
        entries = [
            {"image": [str(path) for path in sorted(case.glob("*-t[12]*"))], "label": str(next(case.glob("*-seg*")))}
            for case in sorted(dataset.iterdir())
        ]
        (folder / "list.json").write_text(json.dumps({"training": entries[:4], "validation": entries[4:]}))
        next(save_dataset(folder / "new", [8, 9]).glob("*8*/*t1c*")).unlink()
        result = python("-c", self.STORE, SETTINGS, cwd=folder)
        assert result.returncode == 0, result.stderr
        return folder

    def test_an_unfinished_run_resumes_on_the_split_that_it_began_with(self, old, stored):
        assert_resumes_as_it_would_have_gone_on(old("broken"), stored / "whole", stored / "list.json")

    def test_its_bundle_gives_the_same_masks_and_still_needs_three_sequences(self, stored, tmp_path):
        bundle, case = stored / "swinvnetr_bundle", shutil.copytree(stored / "new" / MASK[:-7], tmp_path / "data")
        main(["segment", str(case), str(tmp_path / "out"), str(bundle), "--device", "cpu"])
        np.testing.assert_array_equal(voxels(tmp_path / "out" / MASK), voxels(stored / "masks" / MASK))
        for path in case.glob("*-t[12][nw]*"):
            path.unlink()
        with pytest.raises(SystemExit, match="needs any 3 sequences"):
            main(["segment", str(case), str(tmp_path / "fewer"), str(bundle), "--allow_missing", "true"])

    def test_its_output_folder_keeps_its_rows(self, old, stored, tmp_path):
        folder = old("masks")
        main(["segment", str(save_dataset(tmp_path / "more", [10])), str(folder), "--device", "cpu"])
        before, after = ((each / "volumes.csv").read_text().splitlines() for each in (stored / "masks", folder))
        assert after[:3] == before and len(after) == 4 and ",T1c," in before[1]
