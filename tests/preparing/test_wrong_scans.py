"""Real scans that are wrong in ways that would give plausible numbers. These need BRATS_DIR."""

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from bundles.__main__ import main
from bundles.core.errors import Refusal
from bundles.core.grid import Volume
from bundles.finding.discovery import find_cases
from bundles.preparing.agreement import agreement, halved, interior
from bundles.preparing.alignment import FAILED_BELOW
from bundles.preparing.coverage import coverage_warnings
from bundles.training.duplicates import alike, signature
from tests.support import from_environment, only_scan, save_case, voxels

T1C, T1, T2, FLAIR = range(4)


@pytest.fixture(scope="module")
def real():
    """Sequences, label and affine of two patients."""
    cases = [case for case in find_cases(from_environment("BRATS_DIR") / "train") if case.id.startswith("BraTS2021")]
    return [
        (np.float32([voxels(path) for path, _ in case.sources]), voxels(case.label), nib.load(case.label).affine)
        for case in cases[:2]
    ]


def read(folder, image, affine):
    save_case(folder, image=image, affine=affine, suffix=".nii")
    return only_scan(folder)


def test_another_patients_t1c_is_refused_even_inside_the_same_brain_mask(real, tmp_path):
    (image, _, affine), (other, _, _) = real
    with pytest.raises(Refusal, match=r"same patient|do not line up"):
        read(tmp_path, np.stack([other[T1C], *image[T1:]]) * ((image[T1] > 0) & (other[T1] > 0)), affine)


def dulled(sequence, noise):
    """Blurred across 9 mm and noisy, as many older scans are."""
    brain = sequence > 0
    blurred = ndimage.uniform_filter(sequence, (3, 3, 9)) / ndimage.uniform_filter(1.0 * brain, (3, 3, 9)).clip(0.1)
    grain = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=brain.shape), 1.2)
    return (blurred + noise * np.median(sequence[brain]) * grain / grain.std()).clip(1).astype(np.float32) * brain


@pytest.mark.parametrize("shift", [0, 9])
def test_a_t1c_with_too_few_edges_is_not_taken_for_another_patients(real, tmp_path, shift):
    image, _, affine = real[1]
    scans = np.stack([dulled(image[T1C], 0.25), *np.roll(image[T1:], shift, axis=1)])
    halves = [halved(each) for each in (scans[T1C], image[FLAIR])]
    assert agreement(*halves, interior(image[T1C] > 0, 4)).sharpness < FAILED_BELOW
    scan = read(tmp_path, scans, affine)
    centre = [*scan.grid.to_world(np.divide(scan.grid.shape, 2)), 1]
    moved = [np.linalg.norm(matrix @ centre - centre) for _, matrix in scan.placements]
    assert moved == pytest.approx([0, shift, shift, shift], abs=1.5)


def test_a_flair_that_lies_five_slices_too_high_inside_the_same_mask_is_shifted_back(real, tmp_path):
    image, _, affine = real[0]
    raised = np.roll(image[FLAIR], 5, axis=2).clip(1) * (image[FLAIR] > 0)
    scan = read(tmp_path, np.stack([*image[:FLAIR], raised]), affine)
    assert scan.placements[FLAIR][1][:3, 3] == pytest.approx([0, 0, -5], abs=1)
    assert scan.warnings == ()


def test_a_core_that_was_stripped_away_is_refused(real, tmp_path):
    image, label, affine = real[0]
    with pytest.raises(Refusal, match=r"a hole of \d+ ml in every sequence"):
        read(tmp_path, image * ~np.isin(label, (1, 4)), affine)


def test_thick_slices_are_flagged(real, tmp_path):
    image, _, affine = real[0]
    (warning,) = read(tmp_path, image[..., ::5], affine @ np.diag([1, 1, 5, 1])).warnings
    assert warning.startswith("slices are thick (T1c 5 mm, T1 5 mm, T2 5 mm, FLAIR 5 mm): volumes may be off")


def test_a_slab_is_flagged_by_where_it_ends(real, tmp_path):
    image, label, affine = real[0]
    end = round(ndimage.center_of_mass(label > 0)[2])
    slab = read(tmp_path / "slab", image[..., :end], affine)
    tumour = Volume(label[..., :end], slab.input_grid)
    assert coverage_warnings(slab, tumour)[0].startswith("a scan ends inside the tumour")
    assert coverage_warnings(slab, Volume(0 * tumour.data, tumour.grid))[0].startswith("the scans cover only part")
    whole = read(tmp_path / "whole", image, affine)
    assert coverage_warnings(whole, Volume(label, whole.input_grid)) == []


def test_ringing_around_a_stripped_brain_is_no_skull(real, tmp_path):
    image, _, affine = real[0]
    ringing = np.stack([ndimage.shift(sequence, 0.4, order=3) for sequence in image])
    assert np.count_nonzero(ringing[T1]) > 2_400_000
    scan = read(tmp_path, ringing, affine)
    assert not scan.was_prepared
    assert scan.brain[T1].sum() == pytest.approx(np.count_nonzero(image[T1]), rel=0.05)


def test_one_brain_is_recognised_at_another_visit(real, tmp_path):
    (image, _, affine), (other, _, _) = real
    tilted = np.stack([ndimage.rotate(each, 8, (0, 1), reshape=False, order=1) for each in image[..., ::3] ** 0.8])
    scans = [(image, affine), (other, affine), (tilted, affine @ np.diag([1, 1, 3, 1]))]
    assert list(alike([signature(read(tmp_path / str(n), *scan)) for n, scan in enumerate(scans)])) == [(0, 2)]


def test_a_study_of_a_stripped_case_that_was_registered_keeps_the_t1cs_grid(real, tmp_path):
    image, _, affine = real[0]
    image = np.stack([*image[:FLAIR], np.roll(image[FLAIR], 5, axis=1)])
    assert read(tmp_path / "data", image, affine).was_prepared
    main(["studies", str(tmp_path / "data"), str(tmp_path / "studies")])
    np.testing.assert_array_equal(voxels(next(tmp_path.glob("studies/*.nii.gz")))[..., T1C], image[T1C])
