"""What is refused, what is flagged, and the oddities that must pass."""

import sys

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from bundles.core.errors import Refusal
from bundles.results.provenance import steps_of
from tests.support import LPS, SHAPE, assert_is_phantom, only_scan, phantom, save, save_case

T1C, T1, T2, FLAIR = range(4)


def moved(x):
    return nib.affines.from_matvec(np.eye(3), [x, 0, 0]) @ LPS


def checked(folder, image, label=None, affine=LPS, **options):
    save_case(folder, image=image, label=label, affine=affine)
    return only_scan(folder, with_label=label is not None, **options)


def test_a_clean_case_has_no_warning(tmp_path):
    assert checked(tmp_path, *phantom()).warnings == ()


@pytest.mark.parametrize(
    ("flair", "message"),
    [
        (lambda image: image[T2], r"T2 \(.*t2w.nii.gz\) and FLAIR \(.*t2f.nii.gz\) have the same content"),
        (lambda image: image[T1C] * 3, "T1c .* and FLAIR .* have the same content"),
        (lambda image: image[FLAIR] * 0, "Case BraTS-GLI-00000-000: FLAIR .*: every voxel is 0"),
        (lambda image: image[FLAIR] > 0, "1 throughout, like a mask"),
        (
            lambda image: image[FLAIR] * 0 + (image[FLAIR] > 0) * np.random.default_rng(0).uniform(1, 2, SHAPE),
            "do not line up",
        ),
    ],
)
def test_a_wrong_sequence_is_refused(tmp_path, flair, message):
    image, _ = phantom()
    image[FLAIR] = flair(image)
    with pytest.raises(Refusal, match=message):
        checked(tmp_path, image)


@pytest.mark.parametrize("shift", [10, 5000])
def test_a_sequence_shifted_in_its_header_is_put_back(tmp_path, shift):
    save(save_case(tmp_path)["T1"], phantom()[0][T1], moved(shift))
    scan = only_scan(tmp_path)
    grid, matrix = scan.placements[T1]
    np.testing.assert_allclose(
        grid.moved(matrix).to_world([20, 23, 18]), scan.input_grid.to_world([20, 23, 18]), atol=0.5
    )
    assert scan.notes[0].startswith("T1 was moved by")


def test_without_the_extra_it_is_refused_in_one_line(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "bundles.preparing.alignment", None)
    save(save_case(tmp_path)["T1"], phantom()[0][T1], moved(10))
    with pytest.raises(Refusal, match=r'T1c .* and T1 .* do not line up.*pip install ".\[raw\]"$'):
        only_scan(tmp_path)


def test_rounding_in_a_header_is_no_misalignment(tmp_path):
    save(save_case(tmp_path)["T1"], phantom()[0][T1], moved(0.001))
    assert_is_phantom(only_scan(tmp_path))


def test_swapped_t2_and_flair_of_a_small_brain_are_refused_unless_overruled(tmp_path):
    with pytest.raises(Refusal, match=r"look swapped.*--check_swaps false"):
        checked(tmp_path, phantom()[0][[T1C, T1, FLAIR, T2]])
    assert only_scan(tmp_path, check_swaps=False).warnings == ("T2 and FLAIR may be swapped",)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_small_offset_under_a_shared_brain_mask_is_mended_without_the_extra(tmp_path, monkeypatch, axis):
    monkeypatch.setitem(sys.modules, "bundles.preparing.alignment", None)
    image, _ = phantom()
    true = checked(tmp_path / "true", image)
    image[T2] = np.maximum(np.roll(image[T2], 5, axis=axis), 1) * (image[T1] > 0)
    scan = checked(tmp_path / "off", image, check_swaps=False)

    grid, matrix = scan.placements[T2]
    moved_to = scan.input_grid.to_voxels(grid.moved(matrix).to_world([20, 23, 18] + 5 * np.eye(3)[axis]))
    np.testing.assert_allclose(moved_to, [20, 23, 18], atol=1e-6)
    np.testing.assert_array_equal(scan.image[T2], true.image[T2] * scan.brain[T2])
    assert scan.notes == ("T2 was moved by 5.0 mm, to where its edges agree",)
    assert steps_of(scan, False, False) == ["shifted"]
    assert scan.fingerprint == true.fingerprint  # by which stored runs and masks know the scan


@pytest.mark.parametrize("air", ["zeroed", "noisy"])
def test_a_head_in_which_no_plausible_brain_is_found_is_refused(tmp_path, air):
    image = np.pad(phantom()[0], [(0, 0), *[(6, 6)] * 3])
    brain = image[T1] > 0
    image[:, ndimage.binary_dilation(brain, iterations=6) & ~brain] = 900
    if air == "noisy":
        image += np.random.default_rng(0).rayleigh(5, image.shape).astype(np.float32)
    with pytest.raises(Refusal, match=r"T1c .* brain mask holds [\d,]+ ml of it, which is no brain"):
        checked(tmp_path, image, affine=np.diag([4.0, 4, 5, 1]) if air == "zeroed" else LPS)


@pytest.mark.parametrize("size", [0.001, 1000])
def test_wrong_units_are_refused(tmp_path, size):
    with pytest.raises(Refusal, match="Check the voxel size and units"):
        checked(tmp_path, phantom()[0], affine=np.diag([size, size, size, 1.0]))


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("where", [np.s_[20, 20, 20], np.s_[15:20, :, 18]], ids=["voxel", "to the border"])
def test_non_finite_values_in_the_brain_are_refused(tmp_path, value, where):
    image, _ = phantom()
    image[FLAIR][where] = value
    with pytest.raises(Refusal, match=r"FLAIR .*inside the brain are NaN or infinite"):
        checked(tmp_path, image)


def test_non_finite_values_outside_the_brain_are_background(tmp_path):
    image, _ = phantom()
    image[T1][image[T1] == 0] = np.nan
    image[T2, 1, 2, 3] = np.inf
    assert_is_phantom(checked(tmp_path, image))


def test_a_partial_flair_and_negative_values_pass(tmp_path):
    image, tissues = phantom()
    brain = image[T1] > 0
    image[FLAIR, :, :, 22:] = 0
    image[T1][brain] -= 5000
    scan = checked(tmp_path, image, tissues)
    assert scan.warnings == (f"FLAIR covers only {brain[:, :, :22].sum() / brain.sum():.0%} of the brain",)
    assert (scan.image[T1] < 0).sum() == brain.sum()


@pytest.mark.parametrize(
    ("change", "affine", "message"),
    [
        (lambda label: label, moved(3), "does not line up with the scans"),
        (lambda label: np.roll(label, 20, axis=0), LPS, "of its tumour lies outside the brain"),
        (lambda label: (phantom()[0][T1] > 0).astype(np.uint8), LPS, "like a brain mask"),
        (lambda label: np.stack([label] * 3, -1), LPS, "3 channels"),
    ],
)
def test_a_wrong_label_is_refused(tmp_path, change, affine, message):
    save(save_case(tmp_path)["label"], change(phantom()[1]), affine)
    with pytest.raises(Refusal, match=f"seg.nii.gz: .*{message}"):
        only_scan(tmp_path, with_label=True)


def test_a_label_may_be_cropped_and_turned(tmp_path):
    path = save_case(tmp_path)["label"]
    nib.as_closest_canonical(nib.load(path)).slicer[2:-2, 3:, :-1].to_filename(path)
    assert_is_phantom(only_scan(tmp_path, with_label=True))


def test_resampling_invents_no_label_values(tmp_path):
    image, tissues = phantom()
    scan = checked(tmp_path, image, np.where(tissues == 2, 0, tissues).astype(np.uint8), np.diag([1.0, 2, 3, 1]))
    resampled = scan.label.tumour.on(scan.grid)
    assert set(np.unique(resampled)) == {0, 1, 3}
    assert (resampled == 3).sum() == (tissues == 3).sum() * 6
