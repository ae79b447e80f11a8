"""Changes between visits: the same patient, like with like, and focus by focus."""

import json
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

from bundles.__main__ import main
from bundles.core.errors import Refusal
from bundles.core.grid import Grid, Volume, affine_of
from bundles.experiments.phantoms import make_phantom
from bundles.finding.discovery import find_cases
from bundles.finding.patients import patient_in_id, possible_patient_in_id
from bundles.measuring.matching import is_within, tracks
from bundles.results.folder import OutputFolder
from bundles.results.follow_up.following import follow_visits
from tests.exports import in_thick_slices
from tests.support import LPS, check_out, from_environment, python, save, save_case, voxels

BRAIN = make_phantom(3, (96, 110, 84))[0]
NECROSIS, EDEMA, ENHANCING, CAVITY = 1, 2, 3, 4


def balls(*spheres):
    """Each is its place from front to back, its radius and its value, and perhaps its place from side to side."""
    x, y, z = np.indices(BRAIN.shape[1:])
    mask = np.zeros(x.shape, np.uint8)
    for centre, radius, value, *across in spheres:
        mask[(x - (across or [48])[0]) ** 2 + (y - centre) ** 2 + (z - 42) ** 2 <= radius**2] = value
    return mask


def add_visit(folder, case, mask, image=BRAIN, affine=LPS):
    save_case(folder / "scans", case, image, affine=affine, suffix=".nii")
    save(folder / f"masks/{case}.nii.gz", mask, affine)


def measure(folder, scans="scans", labels="brats2023"):
    options = ["--output_dir", folder / "out", "--labels", labels, "--check_swaps", "false"]
    main(["measure", *map(str, [folder / "masks", *([folder / scans] if scans else []), *options])])
    return table(folder, "changes") if (folder / "out/changes.csv").exists() else None


def table(folder, name):
    return pd.read_csv(folder / f"out/{name}.csv", index_col="case")


def followed(folder, *masks, **options):
    for number, mask in enumerate(masks, start=1):
        add_visit(folder, f"p_visit{number}", mask)
    return measure(folder, **options)


def segment(scans, out):
    main(["segment", str(scans), "--output_dir", str(out), "--report", "false", "--allow_missing", "true"])


def write_table(folder, *rows, columns="case,patient,visit,baseline"):
    files = ",".join(f"scans/{{0}}{name}.nii" for name in ("-t1c", "-t1n", "-t2w", "-t2f"))
    lines = [f"{row},{files.format(row.split(',')[0])}" for row in rows]
    (folder / "cases.csv").write_text("\n".join([f"{columns},T1c,T1,T2,FLAIR", *lines]))


class TestTheSamePatient:
    @pytest.mark.parametrize(
        ("case", "patient", "perhaps"),
        [
            ("101_01", "101_01", "101"),
            ("site3_scan2", "site3_scan2", "site3"),
            ("study-00012-001", "study-00012-001", "study-00012"),
            ("BraTS-GLI-00012-001", "BraTS-GLI-00012", "BraTS-GLI-00012"),
            ("UPENN-GBM-00001_21", "UPENN-GBM-00001", "UPENN-GBM-00001"),
            ("a7_6months", "a7", "a7"),
        ],
    )
    def test_an_ending_is_evidence_only_where_it_is_defined_and_folds_stay_cautious(self, case, patient, perhaps):
        assert (patient_in_id(case), possible_patient_in_id(case)) == (patient, perhaps)

    def test_the_same_brain_does_not_pair_two_ids(self, tmp_path):
        for case in ("101_01", "101_02"):
            add_visit(tmp_path, case, balls((50, 8, ENHANCING)))
        assert measure(tmp_path) is None

    def test_another_brain_gets_no_numbers_and_does_not_part_the_others(self, tmp_path):
        images = [BRAIN, make_phantom(4, BRAIN.shape[1:])[0], BRAIN]
        for number, (image, radius) in enumerate(zip(images, (8, 12, 8), strict=True), start=1):
            add_visit(tmp_path, f"p_visit{number}", balls((50, radius, ENHANCING)), image)
        other, same = (row for _, row in measure(tmp_path).iterrows())
        assert other.drop("notes").isna().all() and "may be another patient's" in other.notes
        assert same[["previous_case", "et_percent_from_first"]].tolist() == ["p_visit1", 0]
        assert same.notes == "paired by their ids, and the brains agree"

    def test_a_header_that_has_moved_is_registered_again(self, tmp_path):
        followed(tmp_path, mask := balls((50, 8, ENHANCING)), mask)
        add_visit(tmp_path, "p_visit2", mask, affine=affine_of(np.eye(3), [30, 0, 0]) @ LPS)
        assert measure(tmp_path).loc["p_visit2", ["new_lesions", "new_foci", "thresholds"]].tolist() == [0, 0, "none"]


class TestFocusByFocus:
    def test_the_sum_does_not_change_when_edema_clears(self, tmp_path):
        nodules = (35, 10, ENHANCING), (75, 10, ENHANCING)
        changes = followed(tmp_path, balls((55, 34, EDEMA), *nodules), balls(*nodules))
        assert changes.iloc[0][["products_mm2", "products_percent_from_first", "thresholds"]].tolist() == [
            882,
            0,
            "none",
        ]
        assert table(tmp_path, "foci").lesion.tolist() == [1, 1, 1, 2]

    def test_a_nodule_inside_edema_is_a_new_focus_and_no_target(self, tmp_path):
        first = (55, 34, EDEMA), (35, 12, ENHANCING)
        row = followed(tmp_path, balls(*first), balls(*first, (75, 9, ENHANCING))).iloc[0]
        assert row[["new_lesions", "new_foci", "products_mm2", "thresholds"]].tolist() == [0, 1, 625, "new focus"]
        foci = table(tmp_path, "foci")
        assert ",".join(foci) == "focus,lesion,tc_ml,et_ml,long_mm,short_mm,product_mm2,measurable,target"
        assert foci.loc["p_visit2", ["measurable", "target"]].values.tolist() == [[True, True], [True, False]]

    def test_a_target_stays_one_however_small_and_rises_from_its_smallest(self, tmp_path):
        changes = followed(tmp_path, *(balls((55, radius, ENHANCING)) for radius in (6, 4, 5)))
        assert changes.products_mm2.tolist() == [9 * 9, 11 * 11]
        assert changes.products_percent_from_first.tolist() == [-52.1, -28.4]
        assert changes.thresholds.tolist() == ["products -50%", "products +25%"]

    @pytest.mark.parametrize(("others", "change"), [([], np.nan), ([(30, 8, ENHANCING)], 0)])
    def test_a_remnant_that_grows_to_be_measurable_never_reads_as_no_threshold(self, tmp_path, others, change):
        masks = (balls((70, radius, ENHANCING), *others) for radius in (4, 4, 12))
        same, grown = (row for _, row in followed(tmp_path, *masks).iterrows())
        assert (same.thresholds, same.products_mm2_from_first) == ("none", 0)
        assert pd.isna(grown.thresholds) and "focus 1 is measurable, but is no target" in grown.notes
        np.testing.assert_equal(grown.products_mm2_from_first, change)

    def test_the_five_largest_are_the_targets(self, tmp_path):
        places = [(y, x) for y in (30, 55, 80) for x in (36, 60)]
        nodules = [(y, radius, ENHANCING, x) for (y, x), radius in zip(places, (5, 6, 6, 7, 7, 8), strict=True)]
        row = followed(tmp_path, balls(*nodules), balls((30, 9, ENHANCING, 36), *nodules[1:])).iloc[0]
        assert (row.products_mm2, row.products_mm2_from_first) == (2 * 13**2 + 2 * 15**2 + 17**2, 0)

    def test_a_target_is_followed_through_a_split(self, tmp_path):
        row = followed(tmp_path, balls((55, 16, ENHANCING)), balls((46, 5, ENHANCING), (64, 5, ENHANCING))).iloc[0]
        assert (row.products_mm2, row.new_foci) == (2 * 11**2, 0)

    def test_without_scans_only_a_single_focus_can_be_followed(self, tmp_path):
        two = balls((35, 8, ENHANCING), (75, 8, ENHANCING))
        row = followed(tmp_path, two, two, scans=None).iloc[0]
        assert row.et_percent_from_first == 0 and row[["products_mm2", "new_foci", "thresholds"]].isna().all()

    def test_a_turned_head_is_measured_in_the_baselines_planes(self, tmp_path):
        """A thin disc fills an axial slice only while the head is level."""
        grid, mask = Grid(BRAIN.shape[1:], LPS), balls((55, 20, ENHANCING))
        mask[..., np.abs(np.arange(84) - 42) > 2] = 0
        turn, middle = Rotation.from_euler("x", 15, degrees=True).as_matrix(), grid.to_world([48, 55, 42])
        motion = affine_of(turn, middle - turn @ middle)
        *image, share = (Volume(np.float32(each), grid).moved(motion).on(grid, smooth=True) for each in (*BRAIN, mask))
        add_visit(tmp_path, "p_visit1", mask)
        add_visit(tmp_path, "p_visit2", ENHANCING * np.uint8(share > 1.5), image)
        assert abs(measure(tmp_path).products_percent_from_first.iloc[0]) < 5
        assert (
            table(tmp_path, "lesions").product_mm2["p_visit2"] < 0.6 * table(tmp_path, "foci").product_mm2["p_visit2"]
        )

    def test_a_cavity_gets_its_volume_and_what_is_left_of_the_tumour(self, tmp_path):
        before, after = balls((55, 12, ENHANCING)), balls((55, 12, ENHANCING), (52, 12, CAVITY))
        row = followed(tmp_path, before, after, labels="brats2024").iloc[0]
        assert table(tmp_path, "volumes").cavity_ml.tolist() == [0, np.sum(after == CAVITY) / 1000]
        assert row.et_percent_left == pytest.approx(100 * np.mean(after[before > 0] == ENHANCING), abs=0.05)

    def test_merged_gone_and_unseen_parts(self):
        whole = Volume(np.ones((100, 10, 10), bool), Grid((100, 10, 10), np.eye(4)))

        def parts(*spans):
            return [whole[np.s_[start:stop, 0:10, 0:10]] for start, stop in spans]

        earlier, later = parts((0, 10), (20, 30), (45, 50)), parts((5, 25), (60, 65), (90, 95))
        found = sorted((each["a"], each["b"]) for each in tracks({"a": earlier, "b": later}))
        assert found == [([], [2]), ([], [3]), ([1, 2], [1]), ([3], [])]
        assert [is_within(part, *parts((0, 80))) for part in later] == [True, True, False]


class TestTheBaseline:
    def test_later_visits_are_compared_with_it_and_earlier_ones_cross_no_threshold(self, tmp_path):
        for case, radius in zip("abc", (16, 6, 8), strict=True):
            add_visit(tmp_path, case, balls((55, radius, ENHANCING)))
        write_table(tmp_path, "a,P,1,", "b,P,2,TRUE", "c,P,3,no")
        changes = measure(tmp_path, "cases.csv")
        assert changes.first_case.tolist() == ["a", "b"]
        assert changes.thresholds.fillna("").tolist() == ["", "products +25%"]
        assert changes.notes["b"].startswith("paired by the table") and "only after the baseline" in changes.notes["b"]

    def test_a_cell_that_is_neither_true_nor_false_is_refused(self, tmp_path):
        write_table(tmp_path, "a,P,1,2024-01-01")
        with pytest.raises(Refusal, match="in line 2, baseline must be true, false or empty"):
            find_cases(tmp_path / "cases.csv")


class TestUnsoundChanges:
    def test_given_masks_of_unlike_slices_leave_blank_what_rests_on_those(self, tmp_path):
        mask = balls((55, 20, EDEMA), (55, 10, ENHANCING))
        add_visit(tmp_path, "p_visit1", mask)
        add_visit(tmp_path, "p_visit2", mask)
        save(tmp_path / "scans/p_visit2-t1c.nii", BRAIN[0][..., 2::5], LPS @ affine_of(np.diag([1, 1, 5]), [0, 0, 2]))
        row = measure(tmp_path).iloc[0]
        assert row.wt_percent_from_first == 0
        assert row.filter(regex="^(et|tc|products).*from|thresholds|new_foci").isna().all()
        assert "the T1c slices of p_visit1 and this visit are 1 and 5 mm thick" in row.notes

    @pytest.mark.parametrize(
        ("damage", "blank", "said"),
        [
            (
                lambda record: record["mask"]["warnings"].append({"code": "MAY_LACK_AGENT", "text": "dull"}),
                ["et"],
                "p_visit2: dull",
            ),
            (lambda record: record.update(refusal="a file is damaged"), ["et", "wt"], "this mask is the earlier one"),
        ],
    )
    def test_a_visits_warning_reaches_its_row(self, tmp_path, damage, blank, said):
        followed(tmp_path, balls((55, 20, EDEMA), (55, 10, ENHANCING)), balls((55, 20, EDEMA)))
        record = json.loads((path := tmp_path / "out/records/p_visit2.json").read_text())
        damage(record)
        path.write_text(json.dumps(record))
        main(["measure", str(tmp_path / "out"), "--output_dir", str(tmp_path / "out")])
        row = table(tmp_path, "changes").iloc[0]
        assert [name for name in ("et", "wt") if pd.isna(row[f"{name}_ml_from_first"])] == blank
        assert said in row.notes and pd.isna(row.thresholds)


def test_a_focus_that_thick_slices_would_hide_is_neither_new_nor_ruled_out(tmp_path):
    target = (35, 10, ENHANCING)
    add_visit(tmp_path, "p_visit1", balls(target))
    add_visit(tmp_path, "p_visit2", balls(target, (75, 3, ENHANCING)))
    save(tmp_path / "scans/p_visit1-t1c.nii", BRAIN[0][..., 2::5], LPS @ affine_of(np.diag([1, 1, 5]), [0, 0, 2]))
    measure(tmp_path)
    follow_visits(OutputFolder(tmp_path / "out"), lambda *_: Volume(balls(target), Grid(BRAIN.shape[1:], LPS)))
    row = table(tmp_path, "changes").iloc[0]
    assert row.et_percent_from_first == 0 and row[["new_foci", "thresholds"]].isna().all()
    assert "focus 2 may be new" in row.notes


class TestLikeWithLike:
    @pytest.fixture(scope="class")
    def scans(self, tmp_path_factory):
        """One real brain: thin, then with thick T1s, then thin without its T1c."""
        folder = tmp_path_factory.mktemp("visits")
        (case,) = find_cases(from_environment("BRATS_DIR") / "test/BraTS2021_00019")
        for name, (path, _) in zip(case.sequences, case.sources, strict=True):
            thin = Volume(np.float32(voxels(path)), Grid((240, 240, 155), nib.load(path).affine))
            visits = thin, in_thick_slices(thin, 2, 6) if "T1" in name else thin, name != "T1c" and thin
            for number, volume in enumerate(visits, start=1):
                if volume:
                    save(folder / f"p_visit{number}/{name}.nii", volume.data, volume.grid.affine)
        return folder

    def test_the_finer_is_segmented_again_once_both_are_at_hand(self, scans, tmp_path, caplog):
        for visit in ("p_visit1", "p_visit2"):
            segment(scans / visit, tmp_path / "out")
        own, apart = table(tmp_path, "volumes").et_ml, table(tmp_path, "changes").iloc[0]
        assert pd.isna(apart.et_percent_from_first) and "segment both visits in one command" in apart.notes
        segment(scans, tmp_path / "out")
        thick, without_t1c = (row for _, row in table(tmp_path, "changes").iterrows())
        assert abs(thick.et_percent_from_first) < 7 and own["p_visit2"] > 1.15 * own["p_visit1"]
        assert (thick.compared_at_mm, thick.thresholds) == (6, "none")
        assert table(tmp_path, "lesion_changes").status["p_visit2"] == "unchanged"
        assert table(tmp_path, "volumes").et_ml[:2].tolist() == own.tolist()
        assert abs(without_t1c.wt_percent_from_first) < 3 and without_t1c[["et_ml", "thresholds"]].isna().all()
        before = table(tmp_path, "changes")
        caplog.clear()
        segment(scans, tmp_path / "out")
        assert "Segmenting" not in caplog.text and before.equals(table(tmp_path, "changes"))


def test_a_folder_of_format_3_gains_the_new_tables_with_its_next_command(tmp_path):
    check_out("8b684cd", tmp_path / "old")
    nodules = (35, 10, ENHANCING), (75, 10, ENHANCING)
    for case in ("p_visit1", "101_01", "101_02"):
        add_visit(tmp_path, case, balls((55, 34, EDEMA), *nodules))
    add_visit(tmp_path, "p_visit2", balls(*nodules))
    options = ["--output_dir", "../out", "--labels", "brats2023", "--check_swaps", "false"]
    done = python("-m", "bundles", "measure", "../masks", "../scans", *options, cwd=tmp_path / "old")
    assert table(tmp_path, "changes").products_percent_from_first.tolist() == [0, 100], done.stderr
    before = table(tmp_path, "volumes")
    shutil.rmtree(tmp_path / "scans")
    main(["measure", str(tmp_path / "out"), "--output_dir", str(tmp_path / "out")])
    assert table(tmp_path, "changes").products_percent_from_first.to_dict() == {"p_visit2": 0}
    assert table(tmp_path, "foci").product_mm2.tolist() == [441] * 8
    assert table(tmp_path, "volumes").equals(before) and "data-drawn" in (tmp_path / "out/report.html").read_text()
