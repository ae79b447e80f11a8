"""Formats beside NIfTI's single file, and NRRD headers that ITK would guess at."""

import gzip

import itk
import nibabel as nib
import numpy as np
import pytest

from bundles.core.errors import Refusal
from bundles.formats.images import read_image
from tests.support import LPS, OBLIQUE, assert_is_phantom, only_scan, phantom, save, save_itk, save_nrrd

NAMES = ("T1c", "T1", "T2", "FLAIR", "seg")


def save_detached(path, data):
    itk.imwrite(itk.imread(save_itk(path.with_suffix(".mha"), data, OBLIQUE)), path)
    path.with_suffix(".mha").unlink()


WRITERS = {
    ".hdr": lambda path, data: nib.Nifti1Pair(data, OBLIQUE).to_filename(path),
    ".mgz": lambda path, data: nib.MGHImage(data, OBLIQUE).to_filename(path),
    ".nhdr": save_detached,
    ".mhd": save_detached,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_each_format_gives_the_same_case(tmp_path, suffix):
    (folder := tmp_path / "scans").mkdir()
    image, tissues = phantom()
    for name, data in zip(NAMES, (*image, tissues), strict=True):
        WRITERS[suffix](folder / f"p1_{name}{suffix}", data)
    moved = folder.rename(tmp_path / "scans José")
    assert_is_phantom(only_scan(moved, with_label=True, labels="brats2023"), affine=OBLIQUE)


def test_analyze_does_not_say_which_side_is_left(tmp_path):
    nib.AnalyzeImage(phantom()[0][0], LPS).to_filename(tmp_path / "x.hdr")
    with pytest.raises(Refusal, match=r"orientation|left"):
        read_image(tmp_path / "x.hdr")


def test_a_vox_offset_of_zero_means_right_after_the_header(tmp_path):
    data = phantom()[0][0]
    content = bytearray(gzip.decompress(save(tmp_path / "x.nii.gz", data).read_bytes()))
    content[108:112] = bytes(4)
    (tmp_path / "x.nii").write_bytes(content)
    np.testing.assert_array_equal(read_image(tmp_path / "x.nii").data[..., 0], data)


def test_a_nrrd_in_centimetres_is_read_in_millimetres(tmp_path):
    path = save_nrrd(tmp_path / "x.nrrd", phantom()[1], np.diag([0.1, 0.1, 0.1, 1]) @ OBLIQUE, units='"cm" "cm" "cm"')
    np.testing.assert_allclose(read_image(path).grid.affine, OBLIQUE, atol=1e-6)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"left-posterior-superior", b"scanner-xyz", "none of LPS, RAS and LAS"),
        (b"space directions", b"# space directions", "orientation"),
    ],
)
def test_a_nrrd_that_cannot_be_placed_is_refused(tmp_path, old, new, message):
    path = save_nrrd(tmp_path / "x.nrrd", phantom()[1])
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(Refusal, match=message):
        read_image(path)


def test_a_nrrd_in_rast_is_refused(tmp_path):
    header = (
        "NRRD0004\ntype: uchar\ndimension: 4\nspace: RAST\nsizes: 2 2 2 4\nencoding: raw\n"
        "space directions: (1,0,0,0) (0,1,0,0) (0,0,1,0) (0,0,0,1)\nspace origin: (0,0,0,0)\n\n"
    )
    (tmp_path / "x.nrrd").write_bytes(header.encode() + bytes(range(32)))
    with pytest.raises(Refusal, match="none of LPS, RAS and LAS"):
        read_image(tmp_path / "x.nrrd")


def test_itks_own_4d_nrrd_is_read(tmp_path):
    stack = itk.image_from_array(np.ascontiguousarray(phantom()[0].transpose(0, 3, 2, 1)))
    stack.SetOrigin([-20, -239, -7, 0])
    itk.imwrite(stack, tmp_path / "p1.nrrd")
    assert_is_phantom(only_scan(tmp_path, NAMES[:4]))
