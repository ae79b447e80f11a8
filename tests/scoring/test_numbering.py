"""A perfect prediction scores 1 or is refused, however it is numbered. A poor one scores."""

import json

import nibabel as nib
import numpy as np
import pytest

from tests.scoring.test_score_command import score
from tests.support import LPS, phantom, renumbered, save, save_dataset, save_nrrd

CASE = "BraTS-GLI-00000-000"
TISSUES = phantom()[1]


@pytest.fixture
def scored(tmp_path):
    def dice(prediction=None, *options):
        if prediction is not None:
            save(tmp_path / f"found/{CASE}.nii.gz", prediction)
        return score(tmp_path / "found", tmp_path / "true", tmp_path / "out", *options).dice.tolist()

    save_dataset(tmp_path / "true", [0])
    return dice


def test_an_id_never_numbers_a_prediction(scored):
    with pytest.raises(SystemExit, match=r"nothing says which tissue.*--prediction_labels"):
        scored(renumbered(TISSUES, 0, 1, 2))
    assert scored(None, "--prediction_labels", "1=edema,2=enhancing")[2] == 1


@pytest.mark.parametrize(
    ("values", "better"),
    [((2, 1, 3), "msd"), ((3, 1, 2), "1=edema,2=enhancing,3=necrosis"), ((0, 1, 2), "1=edema,2=enhancing")],
)
def test_a_reading_that_fits_far_better_is_named(scored, values, better):
    with pytest.raises(SystemExit, match=f'far better as --prediction_labels "{better}"'):
        scored(renumbered(TISSUES, *values), "--prediction_labels", "brats2023")
    assert scored(None, "--prediction_labels", better)[2] == 1
    assert min(scored(None, "--prediction_labels", "brats2023", "--check_swaps", "false")) < 0.5


def test_an_outline_is_no_prediction_of_three_tissues(scored):
    with pytest.raises(SystemExit, match="outlines the whole tumour"):
        scored(np.uint8(TISSUES > 0), "--prediction_labels", "brats2023")


@pytest.mark.parametrize(
    "poor",
    [
        np.roll(TISSUES, 4, 0),
        np.roll(TISSUES, 9, 1),
        TISSUES[::-1],
        renumbered(TISSUES, 1, 2, 1),
        renumbered(TISSUES, 2, 2, 2),
    ],
)
def test_a_poor_prediction_in_the_right_scheme_scores(scored, poor):
    overlap = 2 * np.sum((poor == 3) & (TISSUES == 3)) / (np.sum(poor == 3) + np.sum(TISSUES == 3))
    assert scored(poor, "--prediction_labels", "brats2023")[2] == pytest.approx(overlap, abs=1e-4)
    assert overlap < 0.6


def test_nnunets_painted_regions_follow_regions_class_order(scored, tmp_path):
    save(tmp_path / f"found/{CASE}.nii.gz", renumbered(TISSUES, 2, 1, 3))
    labels = {"background": 0, "whole tumor": [1, 2, 3], "tumor core": [1, 3], "enhancing tumor": [3]}
    (tmp_path / "found/dataset.json").write_text(json.dumps({"labels": labels, "regions_class_order": [1, 2, 3]}))
    assert scored() == [1, 1, 1]


def test_slicers_segment_names_outrank_the_option(scored, tmp_path):
    segments = [("Edema", 1, 0), ("Enhancing tumor", 2, 0), ("Necrosis", 3, 0)]
    save_nrrd(tmp_path / f"found/{CASE}.seg.nrrd", renumbered(TISSUES, 3, 1, 2), segments=segments)
    assert scored(None, "--prediction_labels", "brats2023") == [1, 1, 1]


def test_slicers_overlapping_regions_are_read_from_their_layers(scored, tmp_path):
    layers = np.stack([TISSUES == 3, TISSUES > 0, TISSUES % 2 == 1])
    save_nrrd(tmp_path / f"found/{CASE}.seg.nrrd", layers, segments=[("ET", 1, 0), ("WT", 1, 1), ("TC", 1, 2)])
    assert scored() == [1, 1, 1]


def test_the_option_outranks_a_stamp_that_no_longer_fits(scored, tmp_path):
    image = nib.Nifti1Image(renumbered(TISSUES, 2, 1, 3), LPS)
    image.header["descrip"] = "bundles labels=brats2023 crc=00000000"
    (tmp_path / "found").mkdir()
    image.to_filename(tmp_path / f"found/{CASE}.nii.gz")
    assert scored(None, "--prediction_labels", "msd") == [1, 1, 1]
    with pytest.raises(SystemExit, match='far better as --prediction_labels "msd"'):
        scored()


@pytest.mark.parametrize(
    ("reference", "size", "message"), [(TISSUES > 0, 1, "is an outline"), (phantom()[0][0] > 0, 4, "like a brain mask")]
)
def test_a_binary_mask_is_no_reference(tmp_path, reference, size, message):
    affine = np.diag([size, size, size, 1.0])
    pair = save(tmp_path / "found.nii.gz", TISSUES, affine), save(tmp_path / "true.nii.gz", np.uint8(reference), affine)
    with pytest.raises(SystemExit, match=message):
        score(*pair, tmp_path / "out", "--labels", "brats2023")


@pytest.mark.parametrize(
    ("found", "true"), [("{}/pred", "{}_seg"), ("{}_prediction", "{}/seg"), ("{}", "{}"), ("{}", "{}_gt")]
)
@pytest.mark.parametrize("ids", [("p1", "p2"), ("gt_01", "gt_02")])
def test_each_prediction_meets_its_own_reference(tmp_path, found, true, ids):
    for seed, case in enumerate(ids):
        save(tmp_path / f"found/{found.format(case)}.nii.gz", phantom(seed)[1])
        save(tmp_path / f"true/{true.format(case)}.nii.gz", phantom(seed)[1])
    table = score(tmp_path / "found", tmp_path / "true", tmp_path / "out", "--labels", "brats2023")
    assert table.groupby("case").dice.min().to_dict() == dict.fromkeys(ids, 1)
