"""The order of visits, from their names."""

from datetime import date

import pytest

from bundles.finding.chronology import timeline
from bundles.finding.dates import dates_in


@pytest.mark.parametrize(
    ("whens", "days"),
    [
        ("p_time2 p_time9 p_time10", None),
        ("p_baseline p_day3 p_week-002 p_month1", None),
        ("p_preop p_postop p_fu1 p_fu2", None),
        ("T-07_t1 T-07_t2", None),
        ("U-00001_11 U-00001_21", None),
        ("P-1_week-000-1 P-1_week-000-2 P-1_week-044", None),
        ("p_2019-12-31 p_20200131 p_2021.01.31", [0, 31, 397]),
        ("p_12-31-2019 p_01-30-2020", [0, 30]),
        ("31.12.2019 1.2.2020", [0, 32]),
        ("15-Mar-2020 March_1,2021", [0, 351]),
        ("p_15012024 p_01032024", [0, 46]),
        ("p_6month p_1year", None),
        ("p_2weeks p_3months", None),
        ("p_baseline p_tp1 p_tp2", None),
        ("p_preRT p_postRT", None),
        ("p_preop p_postop p_recurrence", None),
        ("p_2019 p_2021", None),
        ("p0123456789ab_d09990 p0123456789ab_d09990_s0a1b2c p0123456789ab_d09991", [0, 0, 1]),
        ("p0123456789ab_d09990 p0123456789ab_d10020", [0, 30]),
    ],
)
def test_visits_are_ordered_by_date_or_number(whens, days):
    places, since = zip(*timeline(whens.split()[::-1]), strict=True)
    assert (list(places), list(since)) == (sorted(places, reverse=True), days or [None] * len(places))


@pytest.mark.parametrize(
    "whens",
    [
        "p_03-04-2020 p_04-03-2020",
        "sub-1_ses-a sub-1_ses-b",
        "p_fu1 p_scan2",
        "p_1 p_01",
        "p_t-1 p_t0",
        "p_day_-30 p_day_+2",
        "3/1/21 4/1/20",
        "03-2021 04-2020",
        "p_05-04-2019 p_01-02-2020",
        "p_150124 p_010324",
        "p_1223 p_0324",
        "p_postop p_preRT",
        "p_baseline p_preop",
        "p_postop p_tp1",
        "p_fu1 p_recurrence",
        "p0123456789ab_d09990 pba9876543210_d10020",
        "1-Mar-21 2-Mar-20",
    ],
)
def test_an_unclear_order_is_not_guessed(whens):
    assert timeline(whens.split()) is None


def test_a_column_shows_whether_days_or_months_come_first():
    cells = ["01/03/2024", "n/a", "2024-05-06 10:30", "02/02/2024"]
    assert dates_in(cells) == [None, None, date(2024, 5, 6), date(2024, 2, 2)]
    assert dates_in([*cells, "15/01/2024"])[0] == date(2024, 3, 1)
    assert dates_in([*cells, "01/15/2024"])[0] == date(2024, 1, 3)
    assert dates_in([*cells, "01/15/2024", "15/01/2024"])[0] is None
