import numpy as np
import pandas as pd
import pytest
import surface_distance
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from bundles.__main__ import main
from bundles.scoring.metrics import score_region
from bundles.scoring.surface import hd95
from tests.support import from_environment


def boxes(*slices):
    mask = np.zeros((60, 40, 30), bool)
    for box in slices:
        mask[box] = True
    return mask


def score(found, true, spacing=(1.0, 1.0, 1.0)):
    return score_region(found, true, spacing, true.size)


CUBE, FAR_CUBE, SPECK = np.s_[5:15, 5:15, 5:15], np.s_[40:50, 5:15, 5:15], np.s_[30:32, 30:35, 20:25]


def test_matches_the_official_scorer(tmp_path):
    folder = from_environment("BRATS_SCORING_DIR")
    main(["score", str(folder / "prediction"), str(folder / "reference"), str(tmp_path), "--labels", "brats2023"])
    ours, official = (
        pd.read_csv(path, index_col=["case", "region"]).sort_index()
        for path in (tmp_path / "scores.csv", folder / "expected.csv")
    )
    pd.testing.assert_frame_equal(ours[official.columns], official, atol=1e-4, rtol=0)
    np.testing.assert_allclose(ours.iou, official.dice / (2 - official.dice), atol=1e-4)


@given(st.integers(0, 1000), st.tuples(*[st.sampled_from([0.5, 0.9, 1.0, 5.0])] * 3))
def test_hd95_equals_the_surface_distance_package(seed, spacing):
    fields = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(2, 20, 24, 16)), (0, 2, 2, 2))
    first, second = (field > np.quantile(field, 0.9) for field in fields)
    distances = surface_distance.compute_surface_distances(first, second, spacing)
    assert hd95(first, second, spacing) == pytest.approx(surface_distance.compute_robust_hausdorff(distances, 95))


def test_a_shifted_cube_by_hand():
    assert score(boxes(np.s_[7:17, 5:15, 5:15]), boxes(CUBE), (1.5, 1.0, 1.0)) == pytest.approx(
        {
            "dice": 0.8,
            "hd95": 3.0,
            "sensitivity": 0.8,
            "specificity": 1 - 200 / 71_000,
            "lesion_dice": 0.8,
            "lesion_hd95": 3.0,
            "iou": 800 / 1200,
        }
    )


@pytest.mark.parametrize(
    ("found", "true", "overlap", "distance"), [([], [], 1, 0), ([np.s_[3, 3, 3]], [], 0, 374), ([], [CUBE], 0, 374)]
)
def test_empty_masks_have_finite_scores(found, true, overlap, distance):
    scores = score(boxes(*found), boxes(*true))
    assert [scores[name] for name in ("dice", "lesion_dice", "iou", "sensitivity")] == [overlap] * 4
    assert [scores["hd95"], scores["lesion_hd95"]] == [distance] * 2


@pytest.mark.parametrize(
    ("found", "true", "dice", "distance"),
    [
        ([CUBE], [CUBE, FAR_CUBE], 0.5, 187),
        ([CUBE, np.s_[50, 30, 20]], [CUBE], 0.5, 187),
        ([CUBE], [CUBE, SPECK], 1, 0),
        ([CUBE, SPECK], [CUBE, SPECK], 1, 0),
        ([CUBE], [CUBE, np.s_[21:31, 5:15, 5:15]], 2 / 3, 16),
    ],
    ids=["missed lesion", "one false voxel", "missed 50 mm³", "found 50 mm³", "satellite"],
)
def test_lesion_wise_rules(found, true, dice, distance):
    scores = score(boxes(*found), boxes(*true))
    assert (scores["lesion_dice"], scores["lesion_hd95"]) == pytest.approx((dice, distance))
