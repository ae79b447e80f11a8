"""Finding visits in DICOM, and choosing among their series."""

import json
import shutil
import zipfile

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from einops import rearrange

from bundles.__main__ import main
from bundles.core.errors import Refusal
from bundles.core.grid import Grid, Volume
from bundles.core.protocol import Protocol
from bundles.core.sequences import SEQUENCES
from bundles.finding.discovery import find_cases
from bundles.finding.names import parse_name
from bundles.finding.series.descriptions import describe
from bundles.finding.series.exports import visits_under
from bundles.finding.series.weighting import weighting_of
from bundles.formats.dicom import volumes
from bundles.formats.images import read_image
from bundles.preparing.assembly import read_scan
from tests.exports import (
    PERSON,
    PROTOCOLS,
    in_thick_slices,
    phantom_volumes,
    write_decoys,
    write_series,
    write_visit,
)
from tests.support import OBLIQUE, from_environment, python, save

VOLUMES = phantom_volumes()


def numbers(case):
    return [int(source.name.split()[1]) for source, _ in case.sources]


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    write_visit(folder / "Müller_MRN4711093/20240131", phantom_volumes(affine=OBLIQUE))
    write_decoys(folder / "Müller_MRN4711093/20240131", VOLUMES["T2"])
    (folder / "DICOMDIR").write_bytes(bytes(128) + b"DICM")
    (folder / "README").write_text("Open VIEWER.EXE")
    return folder


class TestRealFiles:
    @pytest.mark.parametrize(
        ("name", "reference"),
        [
            ("philips-classic-4d", "EPI_asc_CLEAR_201"),
            ("philips-enhanced-scaled", "Philips_WIP_B0_NS_801_e1"),
            ("siemens-sagittal", "2_gre_field_mapping_PMUlog"),
            ("siemens-xa30-enhanced-t1", "5_anat-T1w_acq-tfl"),
        ],
    )
    def test_the_reader_gives_the_reference_volume(self, name, reference):
        folder = from_environment("SCANS_DIR") / "dicom" / name
        expected, ((visit,), _) = nib.load(folder / f"ref/{reference}.nii"), visits_under(folder / "in")
        (series,) = visit.series
        image = read_image(series.source)
        found = Volume(image.data[..., -1], image.grid).on(Grid(expected.shape[:3], expected.affine))
        true = expected.get_fdata().reshape(*found.shape, -1)[..., -1]  # Philips has two scales, a factor apart
        np.testing.assert_allclose(found / found.max(), true / true.max(), atol=1e-6)

    def test_every_transfer_syntax_is_decoded(self):
        """These are mosaics, whose tiles are the reference's slices."""
        folder = from_environment("SCANS_DIR") / "dicom/transfer-syntaxes"
        expected, ((visit,), _) = nib.load(folder / "ref/1.nii").get_fdata(), visits_under(folder / "in")
        assert len(visit.series) == 9
        for series in visit.series:
            (mosaic,) = volumes._images(volumes.wanted_frames(volumes.read_files(series.source)))
            tiles = rearrange(mosaic, "(a y) (b x) -> x y (a b)", x=expected.shape[0], y=expected.shape[1])
            found = tiles[:, ::-1, : expected.shape[2]]
            assert np.corrcoef(found.ravel(), expected.ravel())[0, 1] > (0.999 if series.number == 8 else 0.999999)

    def test_only_the_xa30_t1_is_taken_and_each_other_series_has_its_reason(self):
        verdicts = {}
        for folder in (from_environment("SCANS_DIR") / "dicom").glob("*/in"):
            verdicts[folder.parent.name] = {verdict for case in find_cases(folder) for _, verdict in case.verdicts}
        assert verdicts == {
            "ge-ct-tilt": {"set aside: not an MR image (CT)"},
            "non-images": {"set aside: not an MR image (SR)", "set aside: not an MR image (MR)"},
            "philips-classic-4d": {"set aside: echo-planar"},
            "philips-enhanced-scaled": {"set aside: a map"},
            "siemens-sagittal": {"set aside: a map"},
            "siemens-xa30-enhanced-t1": {"T1, as nothing speaks of a contrast agent"},
            "transfer-syntaxes": {"set aside: echo-planar"},
        }

    def test_real_descriptions_are_classed_as_they_were_labelled(self):
        table = pd.read_csv(from_environment("SCANS_DIR") / "dicom/series_names.tsv", sep="\t", dtype=str).fillna("")
        table = table[~table.label_from_name.isin(["", "unsure"])]
        found = table.SeriesDescription.map(lambda text: describe(text).sequence or "other")
        assert (found == table.label_from_name).mean() >= 0.98
        assert not table[(found != table.label_from_name) & (found != "other")].SeriesDescription.tolist()


@pytest.mark.parametrize(
    ("description", "sequence"),
    [
        *(
            (text, "T1c")
            for text in ("COR T1 FLAIR P0ST", "Ax FSPGR BRAVO+C", "t1_mpr_tra_postGd", "T1 mit KM", "T1W_SE GAD")
        ),
        *(
            (text, "T1")
            for text in (
                "T1 FLAIR",
                "T1 ohne KM",
                "T1 sans gado",
                "T1 C-",
                "T1 post op",
                "SAG BRAVO PRE",
                "T1 w/o contrast",
            )
        ),
        *((text, "FLAIR") for text in ("t2_space_da-fl_sag", "T2 FLAIR POST", "3D_Brain_VIEW_FLAIR")),
        *((text, "T2") for text in ("T2W_TSE", "Ax T2 PROPELLER C+")),
        *(
            (text, None)
            for text in (
                "Ax T2* GRE",
                "AX T2 GRE",
                "t1_post_gad_SUB",
                "Tsp Sag T1",
                "T2 CISS",
                "Ax DWI",
                "3Plane Loc T2",
            )
        ),
    ],
)
def test_descriptions(description, sequence):
    assert describe(description).sequence == sequence


@pytest.mark.parametrize(
    ("name", "sequence"),
    [
        *((name, "T1c") for name in ("T1_gadavist", "t1_tfe_Dotarem", "T1 FS + C", "bravo_post", "T1_FLAIR_gd")),
        *((name, "T1") for name in ("T1_tirm", "t1_vibe_ohne_KM", "T1_post_op", "mp2rage")),
        *((name, "FLAIR") for name in ("t2_tirm_tra", "FLAIR_T2", "t2_space_da-fl_sag")),
        *((name, None) for name in ("T2_GRE", "t1_post_sub", "T2_star", "T1_map", "t1_MIP")),
    ],
)
def test_a_name_means_the_same_for_a_file_and_a_series(name, sequence):
    parsed = parse_name(f"p1_{name}")
    assert (parsed and parsed.role) == describe(name).sequence == sequence


@pytest.mark.parametrize(
    ("description", "family", "timing", "weighting"),
    [
        ("FLAIR", "spin", (2000, 20, 900), "T1"),
        ("T2", "spin", (9000, 120, 2500), "FLAIR"),
        ("3D FLAIR", "spin", (4800, 300, None), "FLAIR"),
        ("PD+T2", "spin", (3000, 14, None), None),
        ("pd+t2_tse_tra", "spin", (4200, 100, None), "T2"),
        ("PD", None, (None, None, None), None),
        ("t1_mp2rage_sag_UNI_Images", "gradient", (5000, 3, None), "T1"),
        ("T2", "spin", (3000, 14, None), None),
        ("T2", "spin", (5000, 70, 170), None),
        ("STEALTH", "gradient", (8, 3, None), "T1"),
        ("", None, (None, None, None), None),
    ],
)
def test_timing_outranks_the_description(description, family, timing, weighting):
    repetition, echo, inversion = timing
    protocol = Protocol(description, family=family, repetition_ms=repetition, echo_ms=echo, inversion_ms=inversion)
    assert weighting_of(protocol).weighting == weighting


@pytest.mark.parametrize("form", ["folder", "DICOMDIR", "zip", "folder of zips"])
def test_an_export_is_read_in_place_among_its_decoys(export, tmp_path, form):
    archive = shutil.make_archive(tmp_path / "zips/export", "zip", export)
    (case,) = find_cases({"folder": export, "DICOMDIR": export / "DICOMDIR", "zip": archive}.get(form, tmp_path))
    assert numbers(case) == [9, 3, 4, 5] and case.id == find_cases(export)[0].id
    assert sum(verdict.startswith("set aside") for _, verdict in case.verdicts) == 5
    scan = read_scan(case)
    for channel, volume in zip(scan.image, phantom_volumes(affine=OBLIQUE).values(), strict=True):
        np.testing.assert_array_equal(channel, volume.on(scan.grid))


def test_ids_stay_when_visits_arrive_and_keep_intervals_but_not_dates(tmp_path):
    write_visit(tmp_path / "a")
    (first,) = find_cases(tmp_path)
    write_visit(tmp_path / "b", study="1.2.4", StudyDate="20231101")
    write_visit(tmp_path / "c", study="1.2.5", PatientID="other")
    cases = find_cases(tmp_path)
    earlier, again = (case for case in cases if case.patient == first.patient)
    assert len(cases) == 3 and again.id == first.id and int(again.id[-5:]) - int(earlier.id[-5:]) == 91
    assert len({case.id[-5:] for case in cases}) == 3


def test_a_visit_may_span_studies_but_two_whole_studies_are_two_visits(tmp_path):
    write_visit(tmp_path / "a", changes={"T2": {"study": "1.2.9"}})
    assert [numbers(case) for case in find_cases(tmp_path)] == [[9, 3, 4, 5]]
    write_visit(tmp_path / "b", study="1.2.8")
    assert [case.problem is None for case in find_cases(tmp_path)].count(True) == 2
    assert all(
        len({file.path.parts[-3] for source, _ in case.sources for file in source.files}) <= 1
        for case in find_cases(tmp_path)
    )


def test_a_whole_study_keeps_its_scans_and_its_id_when_more_is_scanned_that_day(tmp_path):
    write_visit(tmp_path / "morning", changes={"T2": {"PatientName": "MÜLLER^Zoë^^"}})
    (before,) = find_cases(tmp_path)
    evening = PROTOCOLS["T1c"] | {"SeriesNumber": 11, "AcquisitionTime": "193000"}
    write_series(tmp_path / "evening", VOLUMES["T1c"], study="1.2.1", **evening)
    write_series(tmp_path / "ct", VOLUMES["T1"], study="1.2.2", Modality="CT", AcquisitionTime="070000")
    morning, later = find_cases(tmp_path)
    assert (morning.id, numbers(morning), numbers(later)) == (before.id, [9, 3, 4, 5], [11])
    assert later.id.startswith(f"{before.id}_s")


def test_an_untagged_study_is_whole_unless_another_adjoins_it(tmp_path):
    write_visit(tmp_path / "morning", changes={"T1c": {"SeriesDescription": "T1"}})
    for time, expected in (("193000", [[9, 3, 4, 5], [11]]), ("103000", [[11, 9, 4, 5]])):
        shutil.rmtree(tmp_path / "other", ignore_errors=True)
        tags = PROTOCOLS["T1c"] | {"SeriesNumber": 11, "AcquisitionTime": time}
        write_series(tmp_path / "other", VOLUMES["T1c"], study="1.2.1", **tags)
        assert list(map(numbers, find_cases(tmp_path))) == expected


@pytest.mark.parametrize(("birth_date", "cases"), [("", 1), ("19990909", 2)])
def test_a_series_without_a_birth_date_belongs_to_its_study_and_one_with_another_does_not(tmp_path, birth_date, cases):
    write_visit(tmp_path / "whole")
    write_visit(tmp_path / "changed", changes={"T1c": {"PatientBirthDate": birth_date}})
    ids = [case.id for case in find_cases(tmp_path / "changed")]
    assert len(ids) == cases and find_cases(tmp_path / "whole")[0].id in ids


def test_a_number_that_a_dixon_scans_images_share_never_names_the_fat(tmp_path):
    write_visit(tmp_path / "data", changes={"T1c": None})
    for name, volume in (("F", VOLUMES["T2"]), ("W", VOLUMES["T1c"])):
        tags = {"SeriesInstanceUID": "1.2.7", "ImageType": ["DERIVED", "PRIMARY", name]}
        write_series(tmp_path / "data" / name, volume, **PROTOCOLS["T1c"] | tags)
    (tmp_path / "cases.csv").write_text("case,dicom,T1c,T1,T2,FLAIR\none,data,9,3,4,5\n")
    scan = read_scan(*find_cases(tmp_path / "cases.csv"))
    np.testing.assert_array_equal(scan.image[0], VOLUMES["T1c"].on(scan.grid))


def test_a_name_that_is_spelt_two_ways_is_one_visit(tmp_path):
    write_visit(tmp_path, changes={"T1c": {"study": "1.2.9", "PatientName": "müller^Zoë^^"}})
    assert [numbers(case) for case in find_cases(tmp_path)] == [[9, 3, 4, 5]]


@pytest.mark.parametrize(
    ("thickness", "tags", "chosen", "rule"),
    [
        (3, {}, 4, "thinnest slices"),
        (1, {"ImageType": ["DERIVED", "SECONDARY"]}, 4, "the original"),
        (1, {}, 12, "the latest"),
    ],
)
def test_the_best_of_several_is_taken_and_the_rule_is_named(tmp_path, thickness, tags, chosen, rule):
    write_visit(tmp_path)
    write_series(
        tmp_path / "again",
        in_thick_slices(VOLUMES["T2"], 2, thickness),
        **PROTOCOLS["T2"] | tags | {"SeriesNumber": 12},
    )
    (case,) = find_cases(tmp_path)
    assert numbers(case)[2] == chosen and rule in case.notes[2]


def test_two_t1s_of_one_name_are_told_apart_by_the_agents_tag(tmp_path):
    plain = {"SeriesDescription": "T1"}
    write_visit(tmp_path, changes={"T1c": plain | {"ContrastBolusAgent": "Dotarem"}, "T1": plain})
    (case,) = find_cases(tmp_path)
    assert numbers(case) == [9, 3, 4, 5] and "records a contrast agent" in read_scan(case).notes[0]


@pytest.mark.parametrize("sequences", [SEQUENCES, ("T1c", "FLAIR")])
def test_a_t1c_that_neither_headers_nor_voxels_prove_is_not_guessed(tmp_path, sequences):
    """A phantom is too small for the classifier."""
    write_visit(tmp_path, changes={"T1c": {"SeriesDescription": "T1"}})
    with pytest.raises(Refusal, match=r"no T1c .* series 9: set aside: neither headers nor voxels tell"):
        read_scan(*find_cases(tmp_path, sequences=sequences))
    assert read_scan(*find_cases(tmp_path, sequences=("T2", "FLAIR"))).sequences == ("T2", "FLAIR")


@pytest.mark.parametrize("fault", ["a slice is missing", "a file is cut short"])
def test_an_incomplete_series_is_never_used(tmp_path, fault):
    write_visit(tmp_path)
    middle = next(path for path in (tmp_path / "SE4").iterdir() if b"\x20\x00\x13\x00IS\x02\x0020" in path.read_bytes())
    middle.unlink() if "missing" in fault else middle.write_bytes(middle.read_bytes()[:-1000])
    with pytest.raises(Refusal, match=r"series 4: .*(slices are missing|Export it again)"):
        read_scan(find_cases(tmp_path)[0])


def test_a_copy_of_the_export_and_the_first_echo_of_a_t2_change_nothing(tmp_path):
    uid = write_visit(tmp_path / "a")["T2"]
    write_series(tmp_path / "a/PD", VOLUMES["T1"], **PROTOCOLS["T2"] | {"EchoTime": 12, "SeriesInstanceUID": uid})
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    scan = read_scan(*find_cases(tmp_path))
    np.testing.assert_array_equal(scan.image[2], VOLUMES["T2"].on(scan.grid))


def test_check_shows_the_choice_and_its_key_is_a_table_that_overrules_it(tmp_path, capsys):
    write_visit(tmp_path / "data")
    uid = write_series(tmp_path / "data/early", VOLUMES["T2"], **PROTOCOLS["T2"] | {"SeriesNumber": 2})
    main(["check", str(tmp_path / "data"), "--key", str(key := tmp_path / "key.csv")])
    printed = capsys.readouterr().out
    assert "series 2 (tse_tra): set aside: another T2 was taken" in printed and PERSON["PatientID"] in printed
    table = pd.read_csv(key, dtype=str)
    assert table.iloc[0, 2:].tolist() == [
        "MRN4711093",
        "Müller^Zoë",
        "20240131",
        str(tmp_path / "data"),
        "9",
        "3",
        "4",
        "5",
    ]
    assert key.stat().st_mode & 0o077 == 0
    for cell in ("2", uid):
        table.assign(T2=cell, FLAIR="").to_csv(key, index=False)
        (case,) = find_cases(key)
        assert numbers(case) == [9, 3, 2, 5] and case.id == table.case[0] and "as the table says" in case.notes[2]
    table.assign(T2="77").to_csv(key, index=False)
    assert "no series 77" in find_cases(key)[0].problem


def test_a_table_may_name_each_series_folder(tmp_path):
    write_visit(tmp_path, SeriesDescription="")
    (tmp_path / "cases.csv").write_text("case,T1c,T1,T2,FLAIR\nmine,SE9,SE3,SE4,SE5\n")
    (case,) = find_cases(tmp_path / "cases.csv")
    assert (case.id, numbers(case)) == ("mine", [9, 3, 4, 5])


def test_dcm2niixs_output_is_chosen_by_its_sidecars_and_its_dicom_is_not_read_again(export, tmp_path):
    import dcm2niix

    folder = shutil.copytree(export, tmp_path / "patient 7")
    dcm2niix.main(["-g", "i", "-z", "y", "-o", str(folder), str(folder)], capture_output=True, check=True)
    (case,) = find_cases(tmp_path)
    assert case.id == "patient 7" and not case.problem
    np.testing.assert_array_equal(read_scan(case).image, read_scan(*find_cases(export)).image)


def test_ready_files_keep_their_names_and_id_beside_sidecars(tmp_path):
    for name, volume in VOLUMES.items():
        save(tmp_path / f"p1_{name}.nii.gz", volume.data)
        (tmp_path / f"p1_{name}.json").write_text(json.dumps({"SeriesDescription": name}))
    (case,) = find_cases(tmp_path)
    assert case.id == "p1" and not case.notes


def test_limits_are_refused_before_any_header_is_read(export, tmp_path, monkeypatch):
    monkeypatch.setattr("bundles.finding.series.index.read_header", None)
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w") as archive:
        archive.writestr("IM1", b"0")
        archive.infolist()[0].file_size = 200 * 10**9
    with pytest.raises(Refusal, match="unpacks to 200 GB, above the limit of 100"):
        find_cases(tmp_path / "bomb.zip")
    monkeypatch.setattr("bundles.formats.dicom.files.MAX_FILES", 50)
    with pytest.raises(Refusal, match="over 50 files"):
        find_cases(export)


def test_a_series_past_the_limit_is_neither_hashed_nor_read(export, monkeypatch):
    (case,) = find_cases(export)
    monkeypatch.setattr("bundles.formats.dicom.series.MAX_SERIES_BYTES", 1000)
    monkeypatch.setattr("hashlib.file_digest", None)
    monkeypatch.setattr("pydicom.dcmread", None)
    case.scans_digest()
    with pytest.raises(Refusal, match="series 9: it is larger than the limit"):
        read_scan(case)


def test_a_zips_list_is_read_once_for_all_its_series(export, tmp_path, monkeypatch):
    archive, opened, plain = shutil.make_archive(tmp_path / "export", "zip", export), [], zipfile.ZipFile
    monkeypatch.setattr("zipfile.ZipFile", lambda path: opened.append(path) or plain(path))
    (case,) = find_cases(archive)
    assert case.scans_digest() == find_cases(export)[0].scans_digest()
    assert read_scan(case).missing == () and len(opened) == 1


def test_without_the_extra_one_line_names_it(export, tmp_path):
    script = "import sys; sys.modules['pydicom'] = None; import bundles.__main__ as m; m.main()"
    result = python("-c", script, "check", export, cwd=tmp_path)
    assert result.returncode == 1 and result.stderr.count("\n") == 1 and 'pip install ".[raw]"' in result.stderr


class TestOtherSequences:
    def test_a_subset_needs_no_others_and_an_own_one_is_known_by_its_name(self, tmp_path):
        write_visit(tmp_path, changes={"T2": None})
        write_series(tmp_path / "a", VOLUMES["T2"], SeriesNumber=30, SeriesDescription="ep2d_diff_TRACEW")
        write_series(tmp_path / "b", VOLUMES["T2"], SeriesNumber=31, SeriesDescription="ep2d_diff_ADC")
        (case,) = find_cases(tmp_path, sequences=("ADC", "FLAIR", "T1c"))
        assert (case.problem, case.sequences, numbers(case)) == (None, ("T1c", "FLAIR", "ADC"), [9, 5, 31])
        assert "ADC is series 31, by its name" in case.notes and len(case.notes) == 3
