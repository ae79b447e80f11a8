from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

import bundles
from bundles.core.lesions import find_lesions
from bundles.core.morphology import dilated, eroded
from bundles.labels.regions import REGIONS
from bundles.preparing.scan import Scan


def cleaned(probabilities, millilitres=0.1, probability=0.9, missing=()):
    scan = replace(Scan(None, None, None, None, None, (), ""), missing=missing)
    item = {"pred": probabilities, "scan": scan, "regions": REGIONS}
    result = bundles.DropSpecksd("pred", millilitres, probability)(item)
    return result["pred"], result["scan"].warnings


@pytest.fixture
def tumour():
    """64 ml of sure oedema, with room beside it."""
    probabilities = torch.zeros(3, 100, 40, 40)
    probabilities[1, :40] = 0.95
    return probabilities


def test_a_sure_lesion_stays_however_small_beside_the_main_one(tumour):
    tumour[:, 60:65, :5, :5] = 0.95
    tumour[1, 80:98, :18, :18], tumour[1, 86:91, 6:11, 6:11] = 0.6, 0.95  # faint but for its middle
    result, warnings = cleaned(tumour)
    assert result.equal(tumour) and warnings == ()


def test_an_unsure_lesion_goes_with_what_is_inside_it_and_is_named(tumour):
    given = tumour.clone()
    given[1, 60:70, :10, :10], given[0, 62:68, :6, :6] = 0.8, 0.7
    given[:, 90:92, :2, :2] = 0.99
    result, warnings = cleaned(given)
    assert result.equal(tumour) and warnings == ("1.0 ml of WT, in small or unsure parts, was left out",)


def test_a_brain_can_be_left_without_tumour(tumour):
    result, warnings = cleaned(tumour * 0.7)
    assert not result.any() and warnings == ("64.0 ml of WT, in small or unsure parts, was left out",)


def test_faint_enhancement_in_a_sure_tumour_stays(tumour):
    tumour[0, :40], tumour[2, 5:10, :10, :10] = 0.6, 0.6
    assert cleaned(tumour)[0].equal(tumour)


def test_enhancement_that_goes_in_small_pieces_is_named(tumour):
    tumour[0, :40], tumour[2, 5:30:4, :10, :10] = 0.95, 0.6
    assert cleaned(tumour)[1] == ("0.7 ml of ET, in small or unsure parts, was left out",)


def test_nothing_is_said_of_a_region_that_the_sequences_cannot_show(tumour):
    tumour[0, :40], tumour[2, 5:30:4, :10, :10] = 0.95, 0.6
    assert cleaned(tumour, missing=("T1c", "T1", "T2"))[1] == ()


def test_a_lost_tumour_is_named_where_only_its_core_can_be_shown(tumour):
    warnings = cleaned(tumour * 0.7, missing=("T1", "T2", "FLAIR"))[1]
    assert warnings == ("64.0 ml of WT, in small or unsure parts, was left out",)


def test_a_faint_speck_of_enhancement_falls_to_the_region_around_it(tumour):
    given = tumour.clone()
    given[::2, 5:10, :5, :5] = 0.6
    assert cleaned(given)[0].equal(tumour)


def test_zeros_keep_everything(tumour):
    tumour[:, 90, 0, 0] = 0.51
    assert cleaned(tumour, 0, 0)[0].equal(tumour)
    assert not cleaned(tumour, 0, 0.9)[0][:, 90].any()


def test_a_lesion_reaches_as_far_as_three_dilations_by_its_18_neighbours():
    mask = np.random.default_rng(0).random((30, 25, 20)) < 0.001
    reach = np.zeros_like(mask)
    for lesion in find_lesions(mask, 1):
        reach[lesion.box] |= lesion.reach
    np.testing.assert_array_equal(reach, ndimage.binary_dilation(mask, ndimage.generate_binary_structure(3, 2), 3))


@pytest.mark.parametrize("outside", [False, True])
def test_dilation_and_erosion_are_scipys(outside):
    mask = np.random.default_rng(0).random((20, 15, 10)) < 0.01
    np.testing.assert_array_equal(dilated(mask, 2), ndimage.binary_dilation(mask, iterations=2))
    expected = ndimage.binary_erosion(~mask, iterations=2, border_value=outside)
    np.testing.assert_array_equal(eroded(~mask, 2, outside), expected)
