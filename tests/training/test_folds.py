"""The user's own folds, and folds as separate jobs."""

import json
import shutil

import pandas as pd
import pytest

from bundles.__main__ import main
from bundles.core.errors import Refusal
from bundles.finding.discovery import find_cases
from bundles.finding.split import Split
from tests.support import TINY, options, train

IDS = [f"BraTS-GLI-{number:05d}-000" for number in range(6)]


def saved(path, content, encoding="utf-8"):
    path.write_text(json.dumps(content), encoding)
    return path


def entry(dataset, case, **more):
    images = [str(dataset / case / f"{case}-{name}.nii.gz") for name in ("t1c", "t1n", "t2w", "t2f")]
    return {"image": images, "label": str(dataset / case / f"{case}-seg.nii.gz"), **more}


def parts(split):
    return [case.id for case in split.training], [case.id for case in split.validation]


def stored_parts(run):
    split = json.loads((run / "split.json").read_text())
    return split["training"], split["validation"]


@pytest.mark.parametrize("fold", [0, "all"])
def test_a_datalists_validation_cases_are_never_trained_on(dataset, tmp_path, fold):
    entries = [entry(dataset, case) for case in IDS]
    listing = saved(tmp_path / "list.json", {"training": entries[:3], "validation": entries[3:5], "test": entries[5:]})
    assert stored_parts(train(listing, tmp_path / "run", fold=fold)) == (IDS[:3], IDS[3:5])


def test_a_datalists_folds_are_taken_as_they_are(dataset, tmp_path):
    entries = [entry(dataset, case, fold=fold) for case, fold in zip(IDS, [1, "7", 7.0, None, -1], strict=False)]
    cases = find_cases(saved(tmp_path / "list.json", {"training": entries, "validation": [entry(dataset, IDS[5])]}))
    assert parts(Split(cases, 7, 0)) == ([IDS[0], *IDS[3:5]], IDS[1:3])
    with pytest.raises(Refusal, match=r"no fold 0\. Set --fold to 1, 7 or all"):
        parts(Split(cases, 0, 0))
    with pytest.raises(Refusal, match="entry 1 of training: its fold is 'one'"):
        find_cases(saved(tmp_path / "list.json", {"training": [entry(dataset, IDS[0], fold="one")]}))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_nnunets_folds_are_read_however_they_were_saved(dataset, tmp_path, encoding):
    folds = [{"train": IDS[:2], "val": IDS[2:3]}, {"train": IDS[3:0:-1], "val": IDS[:1]}]
    split = Split(find_cases(dataset), 1, 0, saved(tmp_path / "splits_final.json", folds, encoding))
    assert parts(split) == (IDS[1:4], IDS[:1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([{"train": IDS[:2], "val": ["BRATS_001"]}], "names 1 case.* lacks, such as BRATS_001"),
        ({"training": IDS}, "must be a list of folds"),
        ([{"train": IDS, "val": []}], "6 case.* to train on and 0 to validate on"),
    ],
)
def test_folds_that_do_not_fit_are_refused(dataset, tmp_path, content, message):
    with pytest.raises(Refusal, match=message):
        parts(Split(find_cases(dataset), 0, 0, saved(tmp_path / "splits.json", content)))


def test_a_patient_on_both_sides_is_named_and_other_folds_do_not_resume(dataset, tmp_path, caplog):
    data, again = shutil.copytree(dataset, tmp_path / "data"), "BraTS-GLI-00000-001"
    for path in (data / IDS[5]).rename(data / again).iterdir():
        path.rename(path.with_name(path.name.replace(IDS[5], again)))
    splits = saved(tmp_path / "splits.json", [{"train": IDS[:3], "val": [again, IDS[3]]}])
    assert stored_parts(train(data, tmp_path / "run", splits=splits)) == (IDS[:3], [again, IDS[3]])
    assert f"will be too good: {again} (as {IDS[0]})\n" in caplog.text
    saved(splits, [{"train": IDS[1:4], "val": [again, IDS[0]]}])
    with pytest.raises(SystemExit, match="a run on other cases"):
        train(data, tmp_path / "run", splits=splits)


def test_a_run_writes_its_folds_as_nnunet_takes_them(trained_run, dataset):
    folds = json.loads((trained_run / "splits_final.json").read_text())
    assert (folds[0]["train"], folds[0]["val"]) == stored_parts(trained_run)
    assert len(folds) == 5 and sorted(case for fold in folds for case in fold["val"]) == IDS
    assert parts(Split(find_cases(dataset), 3, 99, trained_run / "splits_final.json")) == tuple(folds[3].values())


def test_the_job_that_finds_all_folds_done_pools_them(dataset, tmp_path, caplog):
    folds = [{"train": IDS[2:], "val": IDS[:2]}, {"train": IDS[:3], "val": IDS[3:4]}]
    out, splits = tmp_path / "out", saved(tmp_path / "splits.json", folds)

    def job(fold, **settings):
        given = options(bundle="swinbts_bundle", splits=splits, fold=fold, **TINY | settings)
        main(["crossvalidate", str(dataset), str(out), *given])

    job(1)
    cached = {path: path.stat().st_mtime_ns for path in out.glob("cache/*.npy")}
    assert cached and not (out / "scores.csv").exists() and "the last of: fold_0" in caplog.text
    with pytest.raises(SystemExit, match=r"cannot be pooled: steps_per_epoch 1 \(now 2\)"):
        job(0, steps_per_epoch=1)
    assert all(path.stat().st_mtime_ns == then for path, then in cached.items())
    shutil.rmtree(out / "fold_0")
    job(0)
    assert sorted(set(pd.read_csv(out / "scores.csv").case)) == [*IDS[:2], IDS[3]] and not (out / "cache").exists()
