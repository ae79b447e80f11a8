"""The choice among a visit's series, with a reason for each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bundles.core.protocol import Protocol
from bundles.core.sequences import CONTRAST, PLAIN, SEQUENCES
from bundles.finding.names import own_word
from bundles.finding.series.weighting import weighting_of
from bundles.formats.images import Source

LEAST_SLICES, LEAST_COVERAGE_MM, WHOLE_BRAIN_MM = 10, 40, 110
RULE = ("it covers the brain", "it has the thinnest slices", "it is the original", "it is axial", "it is the latest")
"""Of several good series, the first of these that tells them apart decides."""


@dataclass(frozen=True, eq=False)
class Series:
    source: Source
    protocol: Protocol
    number: int | None = None
    uid: str = ""
    study: str = ""
    time: float | None = None
    slices: int = 0
    slice_mm: float = 0.0
    coverage_mm: float = 0.0  # along its shortest side
    is_axial: bool = False
    volumes: int = 1
    fault: str | None = None  # why it is no volume of MRI, whatever it shows

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def title(self) -> str:
        """With its description, which is free text and so is for the terminal alone."""
        is_described = self.protocol.description and not isinstance(self.source, Path)
        return f"{self.name} ({self.protocol.description})" if is_described else self.name

    @property
    def order(self) -> tuple[float, int]:
        return self.time or 0, self.number or 0


@dataclass
class Choice:
    chosen: dict[str, Series] = field(default_factory=dict)  # by sequence
    verdicts: dict[Series, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    in_doubt: tuple[Series, ...] = ()  # the T1 and the T1c, if nothing but their order tells them apart


def choose(
    visit: Sequence[Series], sequences: Sequence[str] = SEQUENCES, ordered: Mapping[str, Series] | None = None
) -> Choice:
    """`ordered` are the series that the user has named."""
    ordered, choice = ordered or {}, Choice()
    found: dict[str, list[Series]] = {sequence: [] for sequence in (*SEQUENCES, *sequences)}
    said: dict[Series, bool | None] = {}
    for series in sorted(visit, key=lambda series: series.order):
        if series in ordered.values():
            continue
        described = weighting_of(series.protocol)
        own = _own_sequence(series.protocol, sequences)
        if objection := series.fault or (not own and described.objection) or _shape_objection(series):
            choice.verdicts[series] = f"set aside: {objection}"
        elif own:
            found[own].append(series)
        elif described.weighting == PLAIN:
            said[series] = described.has_agent
        elif described.weighting:
            found[described.weighting].append(series)
    said |= {ordered[name]: name == CONTRAST for name in (CONTRAST, PLAIN) if name in ordered}
    evidence, by_order_alone = _tell_contrast(said)
    for series, (has_agent, _) in evidence.items():
        found[CONTRAST if has_agent else PLAIN].append(series)
    for sequence, candidates in found.items():
        _take_best(choice, sequence, candidates, ordered.get(sequence), {s: why for s, (_, why) in evidence.items()})
    if by_order_alone and {CONTRAST, PLAIN} <= choice.chosen.keys():
        choice.in_doubt = choice.chosen[PLAIN], choice.chosen[CONTRAST]
    for sequence in [name for name in choice.chosen if name not in sequences]:
        choice.verdicts[choice.chosen.pop(sequence)] = f"set aside: a {sequence}, which is not needed"
    choice.notes = [
        f"{name} is {each.name},{choice.verdicts[each].partition(',')[2]}" for name, each in choice.chosen.items()
    ]
    return choice


def _own_sequence(protocol: Protocol, sequences: Sequence[str]) -> str | None:
    """A sequence of the user's own is known by its name, in the description or the image type."""
    text = " ".join([protocol.description, *protocol.image_type])
    named = [name for name in sequences if name not in SEQUENCES and own_word(name).search(text)]
    return max(named, key=lambda name: max(match.end() for match in own_word(name).finditer(text)), default=None)


def _shape_objection(series: Series) -> str | None:
    if series.volumes > 1:
        return f"{series.volumes} volumes, and not one"
    if series.slices < LEAST_SLICES or series.coverage_mm < LEAST_COVERAGE_MM:
        return f"only {series.slices} slice(s), over {series.coverage_mm:.0f} mm"
    return None


def _tell_contrast(said: dict[Series, bool | None]) -> tuple[dict[Series, tuple[bool, str]], bool]:
    """For each T1-weighted series, whether it follows the contrast agent, and how that is known."""
    known = {series: (named, "by its description") for series, named in said.items() if named is not None}
    # Some scanners record the agent on every series of the study, and then it tells nothing.
    tags_differ = len({series.protocol.has_agent for series in said}) > 1
    for series in said.keys() - known.keys():
        if series.protocol.has_agent and (tags_differ or len(said) == 1):
            known[series] = True, "as its header records a contrast agent"
    enhanced = [series for series, (has_agent, _) in known.items() if has_agent]
    open_ones = sorted(said.keys() - known.keys(), key=lambda series: series.order)
    for series in open_ones:
        if any(other.study == series.study and other.order < series.order for other in enhanced):
            known[series] = True, "as it follows a series with contrast"
        else:
            known[series] = False, "as nothing speaks of a contrast agent"
    last = max(said, key=lambda series: series.order, default=None)
    if by_order_alone := not enhanced and len(said) > 1 and last in open_ones:
        known[open_ones[-1]] = True, "as it is the last T1-weighted series, if its voxels agree"
        for series in open_ones[1 if len(open_ones) == len(said) else 0 : -1]:
            del known[series]  # it may lie on either side of the injection
    return known, by_order_alone


def _rank(series: Series) -> tuple[object, ...]:
    """In the order of RULE."""
    is_original = "DERIVED" not in series.protocol.image_type
    return series.coverage_mm >= WHOLE_BRAIN_MM, -round(2 * series.slice_mm), is_original, series.is_axial, series.order


def _take_best(
    choice: Choice, sequence: str, candidates: list[Series], ordered: Series | None, evidence: dict[Series, str]
) -> None:
    ranked = sorted(candidates, key=_rank, reverse=True)
    if (best := ordered or next(iter(ranked), None)) is None:
        return
    sign = "by its timing and description" if sequence in SEQUENCES else "by its name"
    why = "as the table says" if ordered else evidence.get(best, sign)
    others = [series for series in ranked if series is not best]
    if others and not ordered:
        ranks = zip(RULE, _rank(best), _rank(others[0]), strict=True)
        why += f". It is the best of {len(ranked)}: {next((rule for rule, a, b in ranks if a != b), RULE[-1])}"
    choice.chosen[sequence] = best
    choice.verdicts |= {best: f"{sequence}, {why}"} | dict.fromkeys(others, f"set aside: another {sequence} was taken")
