"""The order of a patient's visits, from dates or numbers and never from the alphabet."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from itertools import takewhile

_YEAR = r"(?P<year>(?:19|20)\d\d)"
_DATES = [
    re.compile(rf".*(?<!\d){pattern}")
    for pattern in (
        rf"{_YEAR}[-_./]?(?P<month>\d\d)[-_./]?(?P<day>\d\d)(?:\d{{6}})?(?!\d)",
        rf"(?P<day>\d\d?)[-_./](?P<month>\d\d?)[-_./]{_YEAR}(?!\d)",
        rf"(?P<month>\d\d?)[-_./](?P<day>\d\d?)[-_./]{_YEAR}(?!\d)",
    )
]
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*"
_WITH_MONTH_NAME = [
    re.compile(rf"{start}[\s,_.\-]*{_YEAR}")
    for start in (rf"(?<!\d)(?P<day>\d\d?)[\s_.\-]*{_MONTH}", rf"{_MONTH}[\s_.\-]*(?P<day>\d\d?)(?!\d)")
]
# A two-digit year, or a month and a year. Their numbers are not in the order of time.
_UNREADABLE_DATE = re.compile(rf"(?<!\d)\d\d?(?:([-/.])\d\d?\1\d\d|[-/.]{_YEAR}|-(?:{'|'.join(_MONTHS)})-\d\d)(?!\d)")
_PSEUDONYM_DAY = re.compile(r"p[0-9a-f]{12}_d(\d+)")
DAYS_IN = {"day": 1, "week": 7, "month": 30, "year": 365}
PHASES = (("baseline", "pre"), ("intra",), ("post",))  # any other visit is later than these


def timeline(whens: Sequence[str]) -> list[tuple[int, int | None]] | None:
    """The places in `whens` from first to last, each with its days since the first. None if the order is unclear."""
    whens = [_month_as_number(when.lower()) for when in whens]
    readings = [days for days in (_days(whens, pattern) for pattern in (_PSEUDONYM_DAY, *_DATES)) if days]
    readings = [days for days in readings if len(set(days)) > 1]
    if not readings:
        keys = None if any(map(_UNREADABLE_DATE.search, whens)) else _counted(whens)
        return [(place, None) for place in order] if keys and (order := _order(keys)) else None
    # 03-04-2020 may be in March or in April, which matters only if it changes the order.
    orders = [_order(days) for days in readings]
    if not (order := orders[0]) or any(other != order for other in orders):
        return None
    since = [[days[place] - min(days) for place in order] for days in readings]
    return [(place, days[0] if len(set(days)) == 1 else None) for place, *days in zip(order, *since, strict=True)]


def _month_as_number(when: str) -> str:
    for pattern in _WITH_MONTH_NAME:
        when = pattern.sub(lambda day: f"{day['year']}-{_MONTHS.index(day['month']) + 1:02d}-{day['day']:0>2}", when)
    return when


def _order(keys: Sequence[int] | Sequence[tuple[int, ...]]) -> list[int] | None:
    return sorted(range(len(keys)), key=keys.__getitem__) if len(set(keys)) == len(keys) else None


def _days(whens: Sequence[str], pattern: re.Pattern[str]) -> list[int] | None:
    matches = [match for when in whens if (match := pattern.match(when))]
    with suppress(ValueError):
        days = [
            date(*(int(match[part]) for part in ("year", "month", "day"))).toordinal()
            if match.groupdict()
            else int(match[1])
            for match in matches
        ]
        return days if len(days) == len(whens) else None
    return None


def _counted(whens: Sequence[str]) -> list[tuple[int, ...]] | None:
    """By phase, and then by number. Numbers after different words, as in fu1 and scan2, cannot be compared."""
    texts = [re.findall(r"[^\W\d_]+|\d+", when) for when in whens]
    shared = len(list(takewhile(lambda column: len(set(column)) == 1, zip(*texts, strict=False))))
    keys, wordings = [], set()
    for tokens in texts:
        words = [token for token in tokens[shared:] if not token.isdecimal()]
        phase = next((n for n, starts in enumerate(PHASES) if any(w.startswith(starts) for w in words)), len(PHASES))
        numbers = [
            int(token) * DAYS_IN.get(before, 1)
            for before, token in zip(["", *tokens][shared:], tokens[shared:], strict=False)
            if token.isdecimal()
        ]
        keys.append((phase, *numbers))
        wordings.add((phase, *("day" if word in DAYS_IN else word for word in words)))
    return keys if len(wordings) == len({key[0] for key in keys}) else None
