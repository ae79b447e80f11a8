"""A case: the files of one exam, before any is read."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from bundles.core.labels import LabelScheme
from bundles.core.sequences import SEQUENCES
from bundles.formats.files import digest_of, file_digest


@dataclass(frozen=True)
class Case:
    id: str
    # In the order of `sequences`: each one's file, and its index there if the file holds all four.
    sources: tuple[tuple[Path, int | None], ...] = ()
    label: Path | None = None
    declared_scheme: LabelScheme | None = None
    declared_patient: str | None = None
    held_out: bool = False  # the dataset lists it as a test case
    problem: str | None = None  # why it cannot be read
    label_problem: str | None = None  # why its label cannot be, which matters only where one is needed
    warnings: tuple[str, ...] = ()
    missing: str | None = None  # the one sequence that it lacks, where that is its only problem

    @property
    def sequences(self) -> tuple[str, ...]:
        return tuple(name for name in SEQUENCES if name != self.missing)

    def without(self, sequence: str) -> "Case":
        """A complete case, as if it lacked one sequence."""
        kept = tuple(source for name, source in zip(SEQUENCES, self.sources, strict=True) if name != sequence)
        return replace(self, sources=kept, missing=sequence, problem=f"its {sequence} is withheld.")

    @property
    def patient(self) -> str:
        """The id without BraTS's timepoint or BIDS's session."""
        repeat_scan = re.fullmatch(r"(.*\d{5})-\d{3}|(sub-[^_]+)_ses-.*", self.id)
        return self.declared_patient or (repeat_scan[1] or repeat_scan[2] if repeat_scan else self.id)

    def scans_digest(self) -> str:
        """Changes with the files' content and with what they were bound as, but not with their place."""
        contents = [(_content(path), index) for path, index in self.sources]
        return digest_of([self.id, self.patient, self.missing, bool(self.problem), self.warnings, contents])

    def label_digest(self) -> str:
        place = self.label and self.label.parent.name  # labelsTr/ is evidence of the numbering
        return digest_of([self.label and _content(self.label), place, self.declared_scheme, bool(self.label_problem)])

    @property
    def files(self) -> list[Path]:
        return list(dict.fromkeys([path for path, _ in self.sources] + ([self.label] if self.label else [])))


def _content(path: Path) -> tuple[str, str | None]:
    """A file that cannot be read has none, and is refused when it is read."""
    return path.name, file_digest(path) if path.is_file() and os.access(path, os.R_OK) else None


class LazyCases(Sequence[Case]):
    """Cases that are found on first use, because resolving a config must need no data."""

    def __init__(self, find: Callable[[], list[Case]]) -> None:
        self._find = find

    @cached_property
    def _cases(self) -> list[Case]:
        return self._find()

    def __len__(self) -> int:
        return len(self._cases)

    def __getitem__(self, index: Any) -> Any:
        return self._cases[index]
