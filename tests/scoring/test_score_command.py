import nibabel as nib
import pandas as pd
import pytest

from bundles.__main__ import main
from tests.support import LPS, phantom, renumbered, save, save_dataset


def score(predictions, references, output, *options):
    main(["score", str(predictions), str(references), "--output_dir", str(output), *options])
    return pd.read_csv(output / "scores.csv", dtype={"case": str})


def test_a_missing_prediction_is_a_named_miss(tmp_path, caplog):
    save_dataset(tmp_path / "data", range(2))
    save(tmp_path / "masks/BraTS-GLI-00000-000.nii.gz", phantom(0)[1])
    save(tmp_path / "masks/stray.nii.gz", phantom(0)[1])
    table = score(tmp_path / "masks", tmp_path / "data", tmp_path / "out", "--prediction_labels", "brats2023")
    assert ",".join(table.columns) == "case,region,dice,hd95,sensitivity,specificity,lesion_dice,lesion_hd95,iou"
    assert (table.dice.tolist(), table.hd95.tolist()) == ([1] * 3 + [0] * 3, [0] * 3 + [374] * 3)
    assert "counted as missed: BraTS-GLI-00001-000" in caplog.text
    assert "not scored: stray" in caplog.text
    assert [line.split()[2:4] for line in caplog.text.splitlines() if line.startswith(("mean", "std", "median"))] == [
        ["0.5000", "187.0000"],
        ["0.7071", "264.4579"],
        ["0.5000", "187.0000"],
    ]


def test_each_side_has_its_own_scheme_and_orientation(tmp_path):
    tissues = phantom()[1]
    save(tmp_path / "true/007_seg.nii.gz", renumbered(tissues, 2, 4, 1))
    path = save(tmp_path / "true/found/007.nii.gz", renumbered(tissues, 2, 1, 3))
    nib.as_closest_canonical(nib.load(path)).to_filename(path)
    schemes = ("--labels", "brats2024_ped", "--prediction_labels", "msd")
    table = score(path.parent, tmp_path / "true", tmp_path / "out", *schemes)
    assert (table.case.tolist(), table.dice.tolist()) == (["007"] * 3, [1, 1, 1])


def test_an_unknown_scheme_is_asked_for_and_nothing_is_written(tmp_path):
    save(tmp_path / "true/BraTS2021_00001_seg.nii.gz", renumbered(phantom()[1], 1, 2, 4))
    save(tmp_path / "found/BraTS2021_00001.nii.gz", phantom()[1])
    with pytest.raises(SystemExit, match="--prediction_labels"):
        score(tmp_path / "found", tmp_path / "true", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_displaced_prediction_is_refused_and_counted(tmp_path):
    for case, shift in (("=1+1", 0), ("b", 10)):
        save(tmp_path / f"true/{case}.nii.gz", phantom()[1])
        save(
            tmp_path / f"found/{case}.nii.gz",
            phantom()[1],
            LPS @ nib.affines.from_matvec(LPS[:3, :3] ** 2, [shift, 0, 0]),
        )
    with pytest.raises(SystemExit, match=r"Case b: .* does not line up"):
        score(tmp_path / "found", tmp_path / "true", tmp_path / "out", "--labels", "brats2023")
    assert pd.read_csv(tmp_path / "out/scores.csv").groupby("case").dice.mean().to_dict() == {"'=1+1": 1, "b": 0}


def test_the_users_own_table_is_kept(tmp_path):
    mask = save(tmp_path / "BraTS-GLI-00000-000.nii.gz", phantom()[1])
    (tmp_path / "scores.csv").write_text("mine")
    with pytest.raises(SystemExit, match="not a table that this command wrote"):
        score(mask, mask, tmp_path, "--labels", "brats2023")
    assert (tmp_path / "scores.csv").read_text() == "mine"


def test_a_misspelt_option_stops_the_command_before_it_runs(tmp_path):
    mask = save(tmp_path / "BraTS-GLI-00000-000.nii.gz", phantom()[1])
    with pytest.raises(SystemExit):
        score(mask, mask, tmp_path / "out", "--label", "msd")
    assert not (tmp_path / "out").exists()


def test_predictions_follow_the_dataset_json_among_them(tmp_path):
    save(tmp_path / "true/a.nii.gz", phantom()[1])
    save(tmp_path / "found/a.nii.gz", renumbered(phantom()[1], 2, 1, 3))
    (tmp_path / "found/dataset.json").write_text('{"labels": {"edema": 1, "necrosis": 2, "enhancing": 3}}')
    assert score(tmp_path / "found", tmp_path / "true", tmp_path / "out", "--labels", "brats2023").dice.min() == 1
