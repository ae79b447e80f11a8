"""The names that people give to sequences and label maps."""

import re
from dataclasses import dataclass

from bundles.core.errors import Refusal
from bundles.core.sequences import SEQUENCES

LABEL = "label"

_GAP = r"[\s_.\-]*"
_CONTRAST = r"(?:ce|gd|gad|gado|gadolinium|km|post|postgd|postgad|postcontrast|contrast)"
_NO_CONTRAST = rf"(?:pre|non?|without|wo){_GAP}(?:contrast|gd|gad|ce|c)|pre|native"
_SPELLINGS = {  # where two start at the same place, the earlier wins
    "FLAIR": rf"(?:t2w?{_GAP})?flair|t2f",
    "T1c": rf"t1w?[\s_.\-+]*(?:{_CONTRAST}|c)(?:{_GAP}{_CONTRAST})*|(?:ce|gd|gad){_GAP}t1w?",
    "T1": rf"t1[wn]?(?:{_GAP}(?:{_NO_CONTRAST}))?",
    "T2": r"t2w?",
    "brain": rf"brain{_GAP}(?:mask|seg)",
    LABEL: rf"(?:tumou?r{_GAP})?(?:seg|segm|segmentation|dseg|labels?|mask|truth|gt)",
}
_WORD = r"(?<![^\W_])(?:{})(?![^\W_])"
_ROLE = re.compile(_WORD.format("|".join(f"(?P<{role}>{text})" for role, text in _SPELLINGS.items())), re.IGNORECASE)
_LATER_CONTRAST = re.compile(rf"{_WORD.format(_CONTRAST)}|\+c(?![^\W_])", re.IGNORECASE)
_LATER_NO_CONTRAST = re.compile(_WORD.format(_NO_CONTRAST), re.IGNORECASE)
_BIDS = re.compile(r"(sub-[^\W_]+(?:_ses-[^\W_]+)?)((?:_[a-z]+-[^_]+)*)_(T1w|T2w|FLAIR|dseg|mask)", re.IGNORECASE)
_BRAIN_MASK = re.compile(_WORD.format(rf"(?:brain|bet){_GAP}mask|mask{_GAP}brain"), re.IGNORECASE)
_TRIM = " _.-"


@dataclass(frozen=True)
class ParsedName:
    role: str  # one of SEQUENCES, or LABEL
    before: str  # usually the case
    after: str


def parse_name(stem: str) -> ParsedName | None:
    """Finds the last whole word that names a sequence or a label, so `t1_study_t1ce` is a T1c."""
    if bids := _BIDS.fullmatch(stem):
        return _parse_bids(*bids.groups())
    matches = list(_ROLE.finditer(stem))
    if not matches or matches[-1].lastgroup == "brain":
        return None
    match = matches[-1]
    role, after = str(match.lastgroup), stem[match.end() :]
    if role == "T1" and _LATER_CONTRAST.search(after) and not _LATER_NO_CONTRAST.search(match[0] + after):
        role = "T1c"
    before = stem[: match.start()].strip(_TRIM)
    if role == LABEL and (drawn_on := parse_name(before)) and not drawn_on.after:  # as in case_flair_seg
        before = drawn_on.before
    return ParsedName(role, before, after.strip(_TRIM))


def names_brain_mask(stem: str) -> bool:
    return bool(_BRAIN_MASK.search(stem))


def _parse_bids(case: str, entities: str, suffix: str) -> ParsedName | None:
    entities = entities.lower()
    role = {"t1w": "T1", "t2w": "T2", "flair": "FLAIR"}.get(suffix.lower(), LABEL)
    if role == LABEL and re.search(r"-(brain|aseg|aparc)", entities):
        return None
    if role == "T1" and re.search(r"_ce-(?!(none|no|pre|native)(_|$))", entities):
        role = "T1c"
    return ParsedName(role, case, "")


def parse_order(names: object) -> tuple[str, ...]:
    """Sequence names in any spelling -> the same order in ours."""
    given = [str(name).strip() for name in (names if isinstance(names, list | tuple) else str(names).split(","))]
    order = tuple(parsed.role if (parsed := parse_name(name)) else "" for name in given)
    if sorted(order) != sorted(SEQUENCES):
        raise Refusal(f"the sequence order is {','.join(given)}, but must name each of {', '.join(SEQUENCES)} once.")
    return order
