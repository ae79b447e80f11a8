import pytest

from bundles.core.errors import Refusal
from bundles.finding.case import Case
from bundles.finding.split import Split

CASES = [Case(f"BraTS-GLI-{patient:05d}-00{visit}") for patient in range(23) for visit in range(1 + patient % 3)]


def ids(cases):
    return {case.id for case in cases}


def test_five_folds_validate_each_patient_once():
    splits = [Split(CASES, fold, seed=0) for fold in range(5)]
    assert sorted(case.id for split in splits for case in split.validation) == sorted(ids(CASES))
    for split in splits:
        validated = {case.id[:-4] for case in split.validation}
        assert len(validated) in (4, 5)
        assert ids(split.training) == {case.id for case in CASES if case.id[:-4] not in validated}


def test_the_split_depends_on_the_seed_and_not_on_the_order():
    assert ids(Split(CASES, 0, 0).validation) == ids(Split(CASES[::-1], 0, 0).validation)
    assert ids(Split(CASES, 0, 0).validation) != ids(Split(CASES, 0, 1).validation)


def test_sessions_and_timepoints_share_a_patient():
    names = ("00001-000", "sub-01_ses-2", "BraTS2021_00001", "case-001")
    assert [Case(name).patient for name in names] == ["00001", "sub-01", "BraTS2021_00001", "case-001"]


def test_one_patient_needs_fold_all_and_test_cases_never_train():
    cases = [Case("a"), Case("b", held_out=True)]
    with pytest.raises(Refusal, match="--fold all"):
        list(Split(cases, 0, 0).training)
    assert (ids(Split(cases, "all", 0).training), ids(Split(cases, "all", 0).validation)) == ({"a"}, set())
