"""The RTSTRUCT and the structured report, held against independent programs, and an RTSTRUCT as a label."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from bundles.__main__ import main
from bundles.core.errors import Refusal
from bundles.core.grid import Grid, Volume
from bundles.finding.case import Case
from bundles.finding.discovery import find_cases
from bundles.finding.series.exports import visits_under
from bundles.formats.dicom.contours import filled, traced
from bundles.formats.dicom.rtstruct_writing import rtstruct_of
from bundles.formats.dicom.sources import clean_sources
from bundles.formats.dicom.writing import building_on, encoded
from bundles.formats.images import read_image
from bundles.labels.regions import REGIONS
from bundles.preparing.label_maps import read_label_map
from tests.exports import PERSON, assert_names_nobody, phantom_volumes, write_visit
from tests.support import LPS, OBLIQUE, from_environment, phantom, program, save, stored_in_orthanc, voxels

TISSUES = np.pad(phantom(9)[1], [(2, 2), (0, 0), (4, 4)])


def area(polygon):
    x, y = polygon.T
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2


@given(st.integers(0, 10**6), st.floats(0.2, 0.9))
def test_contours_have_the_pixels_area_and_enclose_them_however_they_are_filled(seed, share):
    mask = np.random.default_rng(seed).random((17, 13)) < share
    polygons = list(traced(mask))
    assert sum(map(area, polygons)) == mask.sum()
    np.testing.assert_array_equal(filled(polygons, mask.shape), mask)
    np.testing.assert_array_equal(sum(filled([each], mask.shape).astype(int) for each in polygons), mask)


def write_rtstruct(path, series, masks):
    with building_on(series):
        sources = clean_sources(series)
        structures = {name: (mask.on(sources.grid), (255, 0, 0)) for name, mask in masks.items()}
        path.write_bytes(encoded(rtstruct_of(structures, sources, is_edited=False)))
    return path


@pytest.fixture(scope="module", params=["oblique", "siemens-xa30-enhanced-t1", "siemens-sagittal"])
def written(request, tmp_path_factory):
    """Nested regions with holes and many islands, on one series."""
    folder = tmp_path_factory.mktemp("rtstruct")
    if request.param == "oblique":
        write_visit(
            export := folder / "in", {"T1c": phantom_volumes(affine=OBLIQUE @ np.diag([1.1, 0.9, 2, 1]))["T1c"]}
        )
    else:
        export = from_environment("SCANS_DIR") / "dicom" / request.param / "in"
    series = visits_under(export)[0][0].series[0].source
    grid = read_image(series).grid
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=grid.shape), 2)
    tissues = Volume(np.array([0, 2, 3, 1], np.uint8)[np.digitize(field, np.percentile(field, [60, 80, 93]))], grid)
    masks = {name: Volume(REGIONS.mask(name, tissues.data), grid) for name in REGIONS}
    return write_rtstruct(folder / "rs.dcm", series, masks), series, tissues


def errors_of(path, kind):
    report = subprocess.run([program("dciodvfy"), path], capture_output=True, text=True, errors="replace").stderr
    assert kind in report
    return [line for line in report.splitlines() if "Error" in line]


def test_dciodvfy_finds_no_error(written):
    assert errors_of(written[0], "RTStructureSet") == []


def test_it_comes_back_through_plastimatch_and_through_our_reader(written, tmp_path):
    path, series, tissues = written
    grid = clean_sources(series).grid
    save(fixed := tmp_path / "fixed.nii.gz", np.zeros(grid.shape, np.int16), grid.affine)
    arguments = ["--input", path, "--fixed", fixed, "--output-prefix", tmp_path / "back", "--prefix-format", "nii.gz"]
    subprocess.run([program("plastimatch"), "convert", *arguments], capture_output=True, check=True)
    for name in REGIONS:
        image, own = read_image(tmp_path / f"back/{name}.nii.gz"), REGIONS.mask(name, tissues.data)
        theirs = Volume(image.data[..., 0] > 0, image.grid).on(tissues.grid)
        np.testing.assert_array_equal(theirs, own)
    label = read_label_map(Case("a", ((series, None),), label=path), None)
    np.testing.assert_array_equal(label.tumour.on(tissues.grid), tissues.data)


@pytest.fixture(scope="module")
def segmented(trained_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("handed_on")
    write_visit(folder / "data", phantom_volumes(affine=OBLIQUE))
    main(["segment", str(folder / "data"), str(folder / "out"), str(trained_run), "--dicom", "rtstruct,SR"])
    return folder / "data", folder / "out"


def objects(output):
    return [next(output.glob(f"dicom/{folder}*.dcm")) for folder in ("", "rtstruct/", "sr/")]


def read_by_dcmqi(path, folder):
    subprocess.run(
        [program("tid1500reader"), "--inputDICOM", path, "--outputMetadata", folder / "sr.json"],
        capture_output=True,
        check=True,
    )
    groups = json.loads((folder / "sr.json").read_text())["Measurements"]
    return {each["TrackingIdentifier"]: each for each in groups}


def test_dcmqi_reads_the_tables_numbers_from_the_report(segmented, tmp_path):
    output = segmented[1]
    seg, _, report = objects(output)
    groups = read_by_dcmqi(report, tmp_path)
    numbers = {name: [float(each["value"]) for each in group["measurementItems"]] for name, group in groups.items()}
    (row,), (focus,) = (pd.read_csv(output / f"{name}.csv").itertuples() for name in ("volumes", "foci"))
    expected = {"TC": [row.tc_ml], "WT": [row.wt_ml], "ET": [row.et_ml], "focus 1": [focus.long_mm, focus.short_mm]}
    expected |= {"necrosis": [row.tc_ml - row.et_ml], "edema": [row.wt_ml - row.tc_ml], "enhancing": [row.et_ml]}
    assert numbers == {name: pytest.approx(each, abs=1e-5) for name, each in expected.items()}
    assert groups["edema"]["segmentationSOPInstanceUID"] == pydicom.dcmread(seg).SOPInstanceUID
    assert errors_of(report, "Comprehensive3DSR") == []


def test_all_three_are_for_research_and_orthanc_files_them_under_the_study(segmented, tmp_path):
    data, output = segmented
    scan, *ours = stored_in_orthanc([next((data / "SE9").iterdir()), *objects(output)], tmp_path)
    assert [(each["Status"], each["Modality"], each["ParentStudy"]) for each in ours] == [
        ("Success", modality, scan["ParentStudy"]) for modality in ("SEG", "RTSTRUCT", "SR")
    ]
    for each in map(pydicom.dcmread, objects(output)):
        assert each.SeriesDescription.endswith("(research)") and each.PatientName == PERSON["PatientName"]
    assert_names_nobody(output)


def test_all_three_are_written_again_after_a_correction(segmented, tmp_path):
    data, output = segmented[0], shutil.copytree(segmented[1], tmp_path / "out")
    image = read_image(mask := next(output.glob("*.nii.gz")))
    save(mask, corrected := np.roll(voxels(mask), 1, axis=0) % 3, image.grid.affine)
    main(["measure", str(output), "--output_dir", str(output)])
    assert not list(output.rglob("*.dcm"))
    main(["measure", str(output), str(data), str(output)])
    for path in objects(output)[:2]:
        label = read_label_map(Case("a", find_cases(data)[0].sources, label=path), None)
        np.testing.assert_array_equal(label.tumour.on(image.grid), corrected)
    (volume,) = read_by_dcmqi(objects(output)[2], tmp_path)["WT"]["measurementItems"]
    assert float(volume["value"]) == pytest.approx(np.count_nonzero(corrected) / 1000, abs=1e-4)


def test_a_correction_is_written_on_the_masks_own_t1c_though_a_better_one_has_arrived(segmented, tmp_path):
    data, output = (
        shutil.copytree(each, tmp_path / name) for each, name in zip(segmented, ("data", "out"), strict=True)
    )
    (own,) = pydicom.dcmread(objects(output)[0]).ReferencedSeriesSequence
    later = {"T1c": {"SeriesNumber": 12}} | dict.fromkeys(("T1", "T2", "FLAIR"))
    write_visit(data, phantom_volumes(3), later)
    assert find_cases(data)[0].sources[0][0].name == "series 12"
    image = read_image(mask := next(output.glob("*.nii.gz")))
    save(mask, np.roll(voxels(mask), 1, axis=0), image.grid.affine)
    main(["measure", str(output), str(data), str(output)])
    (again,) = pydicom.dcmread(objects(output)[0]).ReferencedSeriesSequence
    assert again.SeriesInstanceUID == own.SeriesInstanceUID
    assert "T1c is series 9, by its description" in (output / "report.html").read_text()


@pytest.fixture
def planned(tmp_path):
    """An export with a planning system's structures, drawn on the FLAIR, which lies on other slices than the T1c."""
    volumes = phantom_volumes()
    flair = volumes["FLAIR"]
    volumes["FLAIR"] = Volume(flair.data.transpose(1, 2, 0), Grid(np.roll(flair.grid.shape, -1), LPS[:, [1, 2, 0, 3]]))
    write_visit(data := tmp_path / "data", volumes)
    masks = {"GTV Jane": np.isin(TISSUES, (1, 3)), "Whole brain": volumes["T1c"].data > 0, "CTV": TISSUES > 0}
    path = write_rtstruct(
        data / "RS", find_cases(data)[0].sources[3][0], {name: Volume(mask, flair.grid) for name, mask in masks.items()}
    )
    assert find_cases(data)[0].label is None, "one of ours is no label"
    rtstruct = pydicom.dcmread(path)
    rtstruct.update({"ManufacturerModelName": "a planner", "StudyDate": "20240220", "StudyInstanceUID": "1.2.99"})
    rtstruct.save_as(path)
    return data


def test_labels_names_the_structures_of_an_rtstruct_in_the_export(planned, trained_run, tmp_path):
    (case,) = find_cases(planned)
    label = read_label_map(case, "gtv jane=tumour_core, CTV=whole_tumour")
    np.testing.assert_array_equal(label.tumour.on(Grid(TISSUES.shape, LPS)), np.where(TISSUES == 3, 1, TISSUES))
    assert list(label.shown) == ["TC", "WT"]
    main(["segment", str(planned), str(tmp_path / "out"), str(trained_run), "--labels", "CTV=whole_tumour"])
    dice = pd.read_csv(tmp_path / "out/scores.csv", index_col="region").dice
    assert dice.WT > 0.8 and np.isnan(dice.TC)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [(None, "nothing says which tissue"), ("whole_tumour", "nothing says"), ("PTV=edema", "has no structure ptv")],
)
def test_structures_are_not_guessed_and_their_names_stay_in_the_terminal(planned, caplog, labels, cause):
    with pytest.raises(Refusal, match=f"it is an RTSTRUCT that .*{cause}") as raised:
        read_label_map(find_cases(planned)[0], labels)
    assert "jane" in caplog.text and "jane" not in str(raised.value).lower()


@pytest.mark.parametrize("fault", ["another frame", "between slices", "every other slice"])
def test_contours_that_are_not_on_the_scans_slices_are_refused(planned, fault):
    rtstruct = pydicom.dcmread(planned / "RS")
    roi = rtstruct.ROIContourSequence[2]
    if fault == "another frame":
        for each in rtstruct.StructureSetROISequence:
            each.ReferencedFrameOfReferenceUID = "1.2.77"
    elif fault == "between slices":
        for contour in roi.ContourSequence:
            contour.ContourData = [value + 0.4 for value in contour.ContourData]
    else:
        roi.ContourSequence = [each for each in roi.ContourSequence if each.ContourData[0] % 2]
    rtstruct.save_as(planned / "RS")
    with pytest.raises(Refusal, match="skip slices" if fault == "every other slice" else "perhaps on a planning CT"):
        read_label_map(find_cases(planned)[0], "CTV=whole_tumour")
