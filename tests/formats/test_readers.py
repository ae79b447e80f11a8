"""Files that nibabel, ITK or MONAI misread without a word."""

import gzip

import itk
import nibabel as nib
import numpy as np
import pytest

from bundles.core.errors import Refusal
from bundles.core.grid import Volume
from bundles.formats import nifti
from bundles.formats.images import read_image
from tests.support import LPS, OBLIQUE, assert_is_phantom, only_scan, phantom, save, save_case, save_itk

DATA = np.random.default_rng(0).integers(1, 999, (12, 14, 10)).astype(np.int16)
THICK = OBLIQUE @ np.diag([0.9, 1.1, 5, 1])
SHIFTED = nib.affines.from_matvec(np.eye(3), [10, 0, 0]) @ THICK


def with_header(path, sform=THICK, sform_code=1, qform=THICK, qform_code=1, **fields):
    image = nib.Nifti1Image(DATA, None)
    image.set_sform(sform, sform_code)
    image.set_qform(qform, qform_code)
    content = image.to_bytes()
    header = nib.Nifti1Header(content[:348])
    for name, value in fields.items():
        header[name] = value
    path.write_bytes(header.binaryblock + content[348:])
    return path


@pytest.mark.parametrize(
    ("header", "warning"),
    [
        ({"sform": SHIFTED, "sform_code": 0}, None),
        ({"qform": SHIFTED, "qform_code": 0}, None),
        ({"qform": SHIFTED, "sform_code": 2}, "qform and sform disagree"),
        ({"qform_code": 0, "pixdim": [1] * 8}, "pixdim and sform disagree"),
        (
            {
                "sform": np.diag([1e-3, 1e-3, 1e-3, 1]) @ THICK,
                "qform": np.diag([1e-3, 1e-3, 1e-3, 1]) @ THICK,
                "xyzt_units": 9,
            },
            None,
        ),
        (
            {
                "sform": np.diag([1e3, 1e3, 1e3, 1]) @ THICK,
                "qform": np.diag([1e3, 1e3, 1e3, 1]) @ THICK,
                "xyzt_units": 3,
            },
            None,
        ),
    ],
)
def test_one_rule_settles_the_geometry_and_the_output_reads_alike_everywhere(tmp_path, header, warning):
    image = read_image(with_header(tmp_path / "x.nii", **header))
    np.testing.assert_allclose(image.grid.affine, THICK, atol=1e-4)
    assert [warning in text for text in image.warnings] == ([True] if warning else [])

    output = tmp_path / "out.nii.gz"
    output.write_bytes(nifti.compressed(Volume(image.data[..., 0], image.grid)))
    written, by_itk = nib.load(output), itk.imread(str(output))
    for form in (written.get_qform(coded=True)[0], written.get_sform(coded=True)[0]):
        np.testing.assert_allclose(form, THICK, atol=1e-4)
    corner = np.multiply(list(by_itk.TransformIndexToPhysicalPoint([11, 13, 9])), [-1, -1, 1])
    np.testing.assert_allclose(corner, nib.affines.apply_affine(THICK, [11, 13, 9]), atol=1e-3)
    np.testing.assert_array_equal(itk.array_from_image(by_itk).T, DATA)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"sform_code": 0, "qform_code": 0}, "left cannot be told from right"),
        ({"srow_x": [1, 0.3, 0, 0], "srow_y": [0, 1, 0, 0], "srow_z": [0, 0, 1, 0]}, "sheared"),
        ({"srow_x": [0, 0, 0, 0]}, "no usable voxel size"),
        ({"dim": [3, 30000, 30000, 30000, 1, 1, 1, 1]}, "30000×30000×30000 voxels, above the limit"),
        ({"dim": [2, 12, 14, 1, 1, 1, 1, 1]}, "not a volume"),
        ({"vox_offset": 1e12}, "impossible offset"),
        ({"datatype": 32, "bitpix": 64}, "complex"),
        ({"datatype": 999}, "damaged"),
    ],
)
def test_unusable_headers_are_refused(tmp_path, header, message):
    with pytest.raises(Refusal, match=f"x.nii: .*{message}"):
        read_image(with_header(tmp_path / "x.nii", **header))


@pytest.mark.parametrize("name", ["x.nii", "x.nii.gz", "x.nrrd", "x.mha"])
@pytest.mark.parametrize("damage", ["truncated", "empty", "text"])
def test_broken_files_are_refused(tmp_path, name, damage):
    path = (save if ".nii" in name else save_itk)(tmp_path / name, DATA)
    path.write_bytes({"truncated": path.read_bytes()[:-200], "empty": b"", "text": b"<html>" * 200}[damage])
    with pytest.raises(Refusal, match=f"{name}: it is damaged or not an image"):
        read_image(path)


def test_one_damaged_gzip_bit_is_caught(tmp_path):
    path = save(tmp_path / "x.nii.gz", DATA)
    content = path.read_bytes()
    for position in np.random.default_rng(0).integers(400, len(content), 20):
        path.write_bytes(content[:position] + bytes([content[position] ^ 4]) + content[position + 1 :])
        with pytest.raises(Refusal, match="damaged"):
            read_image(path)


def test_a_small_header_does_not_unpack_a_huge_file(tmp_path):
    path = tmp_path / "x.nii.gz"
    path.write_bytes(gzip.compress(nib.Nifti1Image(DATA, LPS).to_bytes() + bytes(2**26 + 10), 1))
    with pytest.raises(Refusal, match="much longer than its header says"):
        read_image(path)


@pytest.mark.parametrize(
    ("name", "header", "message"),
    [
        (
            "x.nrrd",
            "NRRD0004\ntype: short\ndimension: 3\nsizes: 9000 9000 9000\nendian: little\nencoding: raw\n\n",
            "above the limit",
        ),
        (
            "x.mha",
            "NDims = 3\nDimSize = 9000 9000 9000\nElementType = MET_SHORT\nElementDataFile = LOCAL\n",
            "above the limit",
        ),
        (
            "x.nrrd",
            "NRRD0004\ntype: short\ndimension: 3\nsizes: 12 14 10\nendian: little\nencoding: raw\n\n",
            "left cannot be told",
        ),
    ],
)
def test_itk_headers_are_checked_first(tmp_path, name, header, message):
    (tmp_path / name).write_bytes(header.encode() + DATA.tobytes())
    with pytest.raises(Refusal, match=message):
        read_image(tmp_path / name)


def test_the_named_file_is_read_and_not_its_namesake(tmp_path):
    save(tmp_path / "x.nii", DATA + 1)
    np.testing.assert_array_equal(read_image(save(tmp_path / "x.nii.gz", DATA)).data[..., 0], DATA)


@pytest.mark.parametrize(
    "image",
    [
        nib.Nifti1Image(DATA, THICK, nib.Nifti1Header(endianness=">"), dtype=np.int16),
        nib.Nifti2Image(DATA, THICK),
        nib.Nifti1Image(DATA[..., None, None], THICK),
    ],
    ids=["big-endian", "nifti2", "trailing axes"],
)
def test_rarer_nifti_forms(tmp_path, image):
    image.to_filename(tmp_path / "x.nii")
    found = read_image(tmp_path / "x.nii")
    np.testing.assert_array_equal(found.data[..., 0], DATA)
    np.testing.assert_allclose(found.grid.affine, THICK, atol=1e-4)


@pytest.mark.parametrize("suffix", [".nrrd", ".mha", ".MHA", ".Nrrd"])
def test_itk_formats_give_the_same_scan(tmp_path, suffix):
    save_case(tmp_path / "é x", affine=OBLIQUE, suffix=suffix)
    assert_is_phantom(only_scan(tmp_path, with_label=True), affine=OBLIQUE)


@pytest.mark.parametrize(
    ("first", "kinds"), [(True, "list domain domain domain"), (False, "domain domain domain list")]
)
def test_4d_int16_nrrd_in_ras_space(tmp_path, first, kinds):
    stack = np.stack([DATA + n for n in range(4)], -1)
    stored = np.moveaxis(stack, -1, 0) if first else stack
    axes = " ".join(f"({x},{y},{z})" for x, y, z in THICK[:3, :3].T)
    header = [
        *("NRRD0004", "type: short", "dimension: 4", "space: right-anterior-superior"),
        *(
            f"sizes: {' '.join(map(str, stored.shape))}",
            f"space directions: {f'none {axes}' if first else f'{axes} none'}",
        ),
        *(f"kinds: {kinds}", "endian: little", "encoding: raw", "space origin: ({},{},{})".format(*THICK[:3, 3])),
    ]
    (tmp_path / "x.nrrd").write_bytes("\n".join([*header, "", ""]).encode() + stored.tobytes(order="F"))
    image = read_image(tmp_path / "x.nrrd")
    np.testing.assert_array_equal(image.data, stack)
    np.testing.assert_allclose(image.grid.affine, THICK, atol=1e-6)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_nan_is_not_read_as_zero(tmp_path, suffix):
    image, _ = phantom()
    image[2, 20, 20, 20] = np.nan
    save_case(tmp_path, image=image, suffix=suffix)
    with pytest.raises(Refusal, match=r"T2 .*t2w.*1 voxel\(s\) inside the brain are NaN"):
        only_scan(tmp_path)
