"""The order of a patient's visits, from what names them. A spelling with more than one reading gives no order."""

import re
from collections.abc import Sequence
from itertools import takewhile

from bundles.finding import pseudonyms
from bundles.finding.dates import dates_in, may_be_date

Key = tuple[int, ...]

DAYS_IN = {"day": 1, "week": 7, "month": 30, "year": 365}
PHASES = ("pre", "intra", "post")
_UNIT = rf"({'|'.join(DAYS_IN)})s?"
_DURATION = re.compile(rf"{_UNIT} (\d+)(?: (\d))?|(\d+) {_UNIT}")  # LUMIERE's week-000-2 has a second number
_PHASE = re.compile(rf"({'|'.join(PHASES)}) ?([a-z ]*)")
_FOLLOW_UP = re.compile(r"(?:fu|follow ?up|recurrence)(?: \d+)?")


def timeline(whens: Sequence[str]) -> list[tuple[int, int | None]] | None:
    """The places in `whens` from first to last, each with its days since the first. None if the order is unclear."""
    dated = _dated(whens)
    keys = _counted(whens) if dated is None else dated
    if not keys or len(set(keys)) < len(keys):
        return None
    order = sorted(range(len(keys)), key=keys.__getitem__)
    return [(place, keys[place][0] - keys[order[0]][0] if dated else None) for place in order]


def _dated(whens: Sequence[str]) -> list[Key] | None:
    """Each one's day, or None if they are not dated. A further study of a day follows that day's first."""
    ours = [match for when in whens if (match := pseudonyms.SPELLING.fullmatch(when))]
    if ours:  # each pseudonym counts from its own start
        keys: list[Key] = [
            (int(each["day"]), bool(each["study"]))
            for each in ours
            if each["day"] and each["patient"] == ours[0]["patient"]
        ]
        return keys if len(keys) == len(whens) else []
    days: list[Key] = [(day.toordinal(),) for day in dates_in(whens) if day]
    return days if len(days) == len(whens) and len(set(days)) > 1 else None


def _counted(whens: Sequence[str]) -> list[Key] | None:
    """A baseline or the phases of one event come first, and then visits that are counted in one way."""
    if _may_be_negative(whens):
        return None
    names = _differing_parts(whens)
    phases = {name: match for name in names if (match := _PHASE.fullmatch(name))}
    later = [name for name in names if name != "baseline" and name not in phases]
    if len({match[2] for match in phases.values()}) > 1 or (phases and "baseline" in names):
        return None  # such as postop and preRT
    durations = [key for name in later if (key := _duration(name))]
    if len(durations) < len(later) and not _are_numbered_alike(later, after_phases=bool(phases)):
        return None
    counts = (
        durations if len(durations) == len(later) else [tuple(map(int, re.findall(r"\d+", name))) for name in later]
    )
    keys: dict[str, Key] = {"baseline": (0,)} | {name: (PHASES.index(match[1]),) for name, match in phases.items()}
    keys |= {name: (len(PHASES), *count) for name, count in zip(later, counts, strict=True)}
    return [keys[name] for name in names]


def _may_be_negative(whens: Sequence[str]) -> bool:
    """Whether a word has its number after a hyphen in only some, as in day-3 and day2, where it may be a minus."""
    spellings = [set(re.findall(r"([a-z]+)[_ ]?(-?)\+?\d", when.lower())) for when in whens]
    hyphened = {word for each in spellings for word, hyphen in each if hyphen}
    return any((word, "") in each and (word, "-") not in each for each in spellings for word in hyphened)


def _differing_parts(whens: Sequence[str]) -> list[str]:
    """Each one's words and numbers, less the start that all share. A unit stays with its number."""
    tokens = [re.findall(r"[^\W\d_]+|\d+", when.lower()) for when in whens]
    shared = len(list(takewhile(lambda column: len(set(column)) == 1, zip(*tokens, strict=False))))
    units = [place for place in range(max(0, shared - 2), shared) if re.fullmatch(_UNIT, tokens[0][place])]
    return [" ".join(each[min([shared, *units]) :]) for each in tokens]


def _duration(name: str) -> Key | None:
    match = _DURATION.fullmatch(name)
    return (int(match[2] or match[4]) * DAYS_IN[match[1] or match[5]], int(match[3] or 0)) if match else None


def _are_numbered_alike(names: Sequence[str], after_phases: bool) -> bool:
    """Whether they have the same words, and differ in one number that is no date."""
    if all(map(_FOLLOW_UP.fullmatch, names)):
        return len({name.startswith("f") for name in names}) == 1
    if after_phases or len({re.sub(r"\d+", "0", name) for name in names}) > 1:
        return False
    numbers = list(zip(*(re.findall(r"\d+", name) for name in names), strict=True))
    differing = [column for column in numbers if len(set(column)) > 1] or numbers
    if len(differing) != 1:
        return False
    are_years = all(re.fullmatch(r"(19|20)\d\d", number) for number in differing[0])
    return are_years or not any(map(may_be_date, differing[0]))
