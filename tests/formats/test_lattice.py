"""However one volume is stored in DICOM, it reads back as that volume, in world space."""

from copy import deepcopy

import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom.dataset import Dataset
from pydicom.uid import (
    DeflatedExplicitVRLittleEndian,
    EnhancedMRImageStorage,
    ExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
    RLELossless,
    generate_uid,
)

from bundles.core.errors import Refusal
from bundles.core.grid import Grid, Volume
from bundles.finding.case import Case
from bundles.finding.series.exports import visits_under
from bundles.formats.images import read_image
from bundles.labels.regions import REGIONS
from bundles.preparing.label_maps import read_label_map
from tests.exports import PROTOCOLS, encoded_seg, write_series
from tests.support import OBLIQUE

DATA = np.random.default_rng(0).integers(1, 200, (12, 14, 13)).astype(np.float32)
VOLUME = Volume(DATA, Grid(DATA.shape, OBLIQUE @ np.diag([0.9, 1.2, 3, 1])))
QUIRKS = ("rounded", "first slice off", "jitter", "sent twice", "a UID for each slice", "scaled", "enhanced")


def item(**values):
    made = Dataset()
    made.update(values)
    return made


def slices_of(volume, folder):
    write_series(folder, volume, **PROTOCOLS["T2"])
    slices = sorted(map(pydicom.dcmread, folder.iterdir()), key=lambda each: each.InstanceNumber)
    for path in folder.iterdir():
        path.unlink()
    return slices


def as_enhanced(slices):
    """One file with no dimension index, whose frames are in the given order."""
    file, groups = deepcopy(slices[0]), {"PlanePositionSequence": ["ImagePositionPatient"]}
    groups |= {"PlaneOrientationSequence": ["ImageOrientationPatient"], "PixelMeasuresSequence": ["PixelSpacing"]}
    groups |= {"PixelValueTransformationSequence": ["RescaleSlope", "RescaleIntercept"]}
    file.PerFrameFunctionalGroupsSequence = [
        item(**{group: [item(**{name: each.get(name) for name in names})] for group, names in groups.items()})
        for each in slices
    ]
    for name in (name for names in groups.values() for name in names):
        file.pop(name, None)
    file.SOPClassUID = EnhancedMRImageStorage
    file.set_pixel_data(np.stack([each.pixel_array for each in slices]), "MONOCHROME2", 16)
    return [file]


def with_quirks(slices, quirks, random):
    for number, each in enumerate(slices):
        normal = np.cross(*np.reshape(each.ImageOrientationPatient, (2, 3)))
        position = each.ImagePositionPatient + 0.15 * normal * ("first slice off" in quirks and number == 0)
        each.ImagePositionPatient = position.round(1 if "rounded" in quirks else 5).tolist()
        if "jitter" in quirks:
            each.ImageOrientationPatient = (each.ImageOrientationPatient + random.normal(0, 1e-4, 6)).round(7).tolist()
        if "scaled" in quirks:
            each.RescaleSlope, each.RescaleIntercept = 1 / (factor := 2 ** (number % 3)), -5
            each.set_pixel_data((each.pixel_array + 5) * factor, "MONOCHROME2", 16)
        if "a UID for each slice" in quirks and "sent twice" not in quirks:
            each.SeriesInstanceUID = generate_uid()
    slices = [slices[number] for number in random.permutation(len(slices))]
    for number, each in enumerate(slices):
        each.InstanceNumber = number
    files = as_enhanced(slices) if "enhanced" in quirks else slices
    copies = deepcopy(files) if "sent twice" in quirks else []
    for each in copies:
        each.SOPInstanceUID = generate_uid()
    return files + copies


def only_series(folder, files):
    for number, file in enumerate(files):
        file.save_as(folder / str(number), enforce_file_format=True)
    ((visit,), _) = visits_under(folder)
    (series,) = visit.series
    return series


@settings(max_examples=40)
@given(
    st.permutations(range(3)),
    st.tuples(*[st.sampled_from([1, -1])] * 3),
    st.sets(st.sampled_from(QUIRKS)),
    st.sampled_from([ExplicitVRLittleEndian, ImplicitVRLittleEndian, DeflatedExplicitVRLittleEndian, RLELossless]),
)
def test_any_way_of_storing_a_volume_gives_it_back(tmp_path_factory, order, signs, quirks, syntax):
    folder, turn = tmp_path_factory.mktemp("series"), np.eye(4)
    turn[:3, :3], turn[:3, 3] = np.diag(signs), np.less(signs, 0) * (np.array(DATA.shape) - 1)
    data = DATA[tuple(slice(None, None, sign) for sign in signs)].transpose(order)
    stored = Volume(data, Grid(data.shape, (VOLUME.grid.affine @ turn)[:, [*order, 3]]))
    files = with_quirks(slices_of(stored, folder), quirks, np.random.default_rng(0))
    for file in files:
        file.compress(syntax) if syntax.is_compressed else setattr(file.file_meta, "TransferSyntaxUID", syntax)

    series = only_series(folder, files)
    image = read_image(series.source)
    assert (series.fault, series.slices, series.volumes) == (None, data.shape[2], 1)
    places = np.argwhere(DATA)
    found = np.linalg.solve(image.grid.affine, np.c_[VOLUME.grid.to_world(places), np.ones(len(places))].T)[:3]
    assert np.abs(found - found.round()).max() < 0.1
    np.testing.assert_array_equal(image.data[*found.round().astype(int), 0], DATA[*places.T])
    assert image.grid.voxel_mm3 == pytest.approx(VOLUME.grid.voxel_mm3, rel=0.01)

    mask = Volume((image.data[..., 0] % 4).astype(np.uint8), image.grid)
    (folder / "seg.dcm").write_bytes(encoded_seg(mask, REGIONS, series.source))
    label = read_label_map(Case("a", label=folder / "seg.dcm"), None)
    np.testing.assert_array_equal(label.tumour.on(mask.grid), mask.data)


@pytest.mark.parametrize(
    "kinds",
    [
        [("PHASE", "NONE"), ("MAGNITUDE", "NONE")],
        [("MAGNITUDE", "FAT"), ("MAGNITUDE", "OUT_OF_PHASE"), ("MAGNITUDE", "IN_PHASE"), ("MAGNITUDE", "WATER")],
        [("MAGNITUDE", "OUT_OF_PHASE"), ("MAGNITUDE", "IN_PHASE")],
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_of_several_images_of_each_slice_in_one_file_the_magnitude_or_water_is_read(tmp_path, kinds, step):
    stacks = [slices_of(Volume(DATA + 1000 * number, VOLUME.grid), tmp_path) for number in range(len(kinds))]
    (file,) = as_enhanced([each for stack in stacks[::step] for each in stack])
    for place, frame in enumerate(file.PerFrameFunctionalGroupsSequence):
        component, flavour = kinds[::step][place // DATA.shape[2]]
        types = ["ORIGINAL", "PRIMARY", "T1", flavour]
        frame.MRImageFrameTypeSequence = [item(ComplexImageComponent=component, FrameType=types)]
    series = only_series(tmp_path, [file])
    image = read_image(series.source)
    assert series.volumes == 1
    np.testing.assert_array_equal(Volume(image.data[..., 0], image.grid).on(VOLUME.grid), DATA + 1000 * len(kinds[1:]))


def test_a_series_whose_lowest_value_is_white_is_read_as_it_is_shown(tmp_path):
    shown = DATA - DATA.min()
    slices = slices_of(Volume(4095 - shown, VOLUME.grid), tmp_path)
    for each in slices:
        each.PhotometricInterpretation = "MONOCHROME1"
    image = read_image(only_series(tmp_path, slices).source)
    np.testing.assert_array_equal(Volume(image.data[..., 0], image.grid).on(VOLUME.grid), shown)


@pytest.mark.filterwarnings("ignore:Invalid value for VR UI")
def test_values_that_break_the_standard_are_read_without_a_line_for_each_file(tmp_path, caplog):
    write_series(tmp_path, VOLUME, study="1.02.3", **PROTOCOLS["T2"])
    caplog.clear()
    ((visit,), _) = visits_under(tmp_path)
    assert read_image(visit.series[0].source).data.sum() == DATA.sum()
    assert caplog.messages == []


@pytest.mark.parametrize("missing", [1, 6, 11])
def test_a_missing_slice_is_never_bridged(tmp_path, missing):
    slices = slices_of(VOLUME, tmp_path)
    series = only_series(tmp_path, slices[:missing] + slices[missing + 1 :])
    assert series.fault == "slices are missing, or unevenly spaced"
    with pytest.raises(Refusal, match=series.fault):
        read_image(series.source)


def test_slices_that_slide_sideways_are_refused(tmp_path):
    slices = slices_of(VOLUME, tmp_path)
    for number, each in enumerate(slices):
        across = np.array(each.ImageOrientationPatient[:3])
        each.ImagePositionPatient = (each.ImagePositionPatient + 0.5 * number * across).round(5).tolist()
    with pytest.raises(Refusal, match="not stacked straight"):
        read_image(only_series(tmp_path, slices).source)


def test_two_images_of_each_slice_that_differ_are_two_volumes(tmp_path):
    first, second = (slices_of(Volume(data, VOLUME.grid), tmp_path) for data in (DATA, DATA + 1))
    for each in second:
        each.SeriesInstanceUID, each.InstanceNumber = first[0].SeriesInstanceUID, each.InstanceNumber + 100
    series = only_series(tmp_path, first + second)
    assert series.volumes == 2 and (np.diff(read_image(series.source).data) == 1).all()
