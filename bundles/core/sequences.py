"""The MRI sequences."""

from collections.abc import Iterable

SEQUENCES = ("T1c", "T1", "T2", "FLAIR")
"""Those that we know, in the order of the shipped networks' input channels. Any other name is the user's own."""
CONTRAST = "T1c"  # the one sequence that shows enhancing tumour
PLAIN = "T1"  # the same contrast, before the agent is given
SHOWING_OEDEMA = ("T2", "FLAIR")

Missing = tuple[str, ...]
"""The sequences that a scan lacks, in the order in which they are read."""


def anchor_first(sequences: Iterable[str]) -> tuple[str, ...]:
    """The order in which sequences are read. The others are registered to the first, and the mask lies on it."""
    given = list(sequences)
    return *(name for name in SEQUENCES if name in given), *(name for name in given if name not in SEQUENCES)


def listed(names: object) -> list[str]:
    """A setting's names, whether it came as a list or as text with commas."""
    return [str(name).strip() for name in (names if isinstance(names, list | tuple) else str(names).split(","))]
