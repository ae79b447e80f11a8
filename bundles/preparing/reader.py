"""The user's settings for reading, in one object that a config can hand around."""

from collections.abc import Sequence
from dataclasses import dataclass

from bundles.finding.case import Case
from bundles.preparing.scan import Scan, read_scan


@dataclass(frozen=True)
class ScanReader:
    labels: str | None = None
    sequence_order: Sequence[str] | None = None
    check_swaps: bool = True
    allow_missing: bool = False

    def read(self, case: Case, with_label: bool = False) -> Scan:
        return read_scan(
            case,
            with_label=with_label,
            labels=self.labels,
            check_swaps=self.check_swaps,
            allow_missing=self.allow_missing,
        )
