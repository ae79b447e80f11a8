import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

from bundles.__main__ import main
from bundles.scoring.statistics import holm

CASES = [f"{number:03d}" for number in range(12)]


def save_scores(folder, seed, gain=0.0, cases=CASES):
    index = pd.MultiIndex.from_product([cases, ["TC", "WT", "ET"]], names=["case", "region"])
    dice = np.random.default_rng(seed).uniform(0.5, 0.7, len(index)).round(6) + gain
    table = pd.DataFrame({"dice": dice, "hd95": 10 / dice}, index).round(6)
    folder.mkdir()
    table.sample(frac=1, random_state=seed).to_csv(folder / "scores.csv")
    return table


def compare(tmp_path, *names):
    main(["compare", *(str(tmp_path / name / "scores.csv") for name in names), "--output_dir", str(tmp_path / "out")])
    tables = (pd.read_csv(tmp_path / f"out/{name}.csv") for name in ("summary", "differences"))
    return [table.set_index(["metric", "model", "region"]).sort_index() for table in tables]


def test_tables_and_tests_are_those_of_scipy_on_cases_paired_by_name(tmp_path, caplog):
    first, second, _ = (
        save_scores(tmp_path / "a", 0),
        save_scores(tmp_path / "b", 1, 0.25),
        save_scores(tmp_path / "_$c^$", 2),
    )
    summary, differences = compare(tmp_path, "a", "b", "_$c^$")
    old, new = (table.dice.xs("ET", level="region") for table in (first, second))
    assert summary.loc["dice", "b", "ET"].tolist() == pytest.approx([12, new.mean(), new.std(), new.median()], abs=1e-6)
    assert f"{new.mean():.3f} ± {new.std():.3f}" in caplog.text

    row = differences.loc["dice", "b", "ET"]
    assert (row.baseline, row.difference) == ("a", pytest.approx((new - old).mean(), abs=1e-6))
    assert row.t_p == pytest.approx(stats.ttest_rel(new, old).pvalue, rel=1e-4, abs=0)
    assert row.wilcoxon_p == pytest.approx(stats.wilcoxon(new, old).pvalue, rel=1e-4)
    assert row.wilcoxon_p_holm == pytest.approx(8 * row.wilcoxon_p, rel=1e-4)  # two models, four regions, tied smallest
    interval = stats.bootstrap([new - old], np.mean, method="percentile", random_state=1).confidence_interval
    assert [row.ci_low, row.ci_high] == pytest.approx(interval, abs=3e-3)
    assert Image.open(tmp_path / "out/box_plots.png").width > 500


def test_holm_worked_by_hand():
    corrected = holm(np.array([0.04, np.nan, 0.01, 0.03, 0.6]))
    np.testing.assert_allclose(corrected, [0.09, np.nan, 0.04, 0.09, 0.6])


def test_cases_that_are_not_in_every_file_are_named(tmp_path, caplog):
    table = save_scores(tmp_path / "a", 0)
    table.loc["003", "ET"] = np.nan
    table.to_csv(tmp_path / "a/scores.csv")
    save_scores(tmp_path / "b", 0, cases=[*CASES[:-1], "=extra"])
    summary, differences = compare(tmp_path, "a", "b")
    assert summary.loc["dice", "a"].cases.to_dict() == {"ET": 10, "TC": 11, "WT": 11, "mean": 11}
    assert (differences.difference == 0).all() and (differences.t_p == 1).all()
    for line in (
        "003 (ET) is absent from a",
        "011 (ET, TC, WT) is absent from b",
        "=extra (ET, TC, WT) is absent from a",
    ):
        assert line in caplog.text
    assert "'=extra,TC,a" in (tmp_path / "out/unpaired.csv").read_text()


def test_a_file_that_a_spreadsheet_saved_gives_the_same(tmp_path):
    save_scores(tmp_path / "a", 0)
    table = save_scores(tmp_path / "b", 1)
    before = compare(tmp_path, "a", "b")
    table.to_csv(tmp_path / "b/scores.csv", sep=";", decimal=",", encoding="utf-8-sig", lineterminator="\r\n")
    for old, new in zip(before, compare(tmp_path, "a", "b"), strict=True):
        pd.testing.assert_frame_equal(old, new)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a table"),
        ("case,region,dice\n", "no rows"),
        ("case,wt_ml\n000,3\n", "case, region and dice"),
        ("case,region,dice\n000,TC,85.2\n", "dice holds '85.2'"),
        ("case,region,dice\n000,TC,0.1\n000,TC,0.2\n", "000 TC has two rows"),
        ("case,region,dice\nother,TC,0.1\n", "no scored case in common"),
    ],
)
def test_what_cannot_be_compared_is_refused(tmp_path, text, message):
    save_scores(tmp_path / "a", 0), save_scores(tmp_path / "b", 0)
    (tmp_path / "b/scores.csv").write_text(text)
    with pytest.raises(SystemExit, match=message):
        compare(tmp_path, "a", "b")
    assert not (tmp_path / "out").exists()
