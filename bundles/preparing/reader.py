"""The user's settings for reading, in one object that a config can hand around."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bundles.finding.case import Case
from bundles.preparing.reading import read_scan
from bundles.preparing.scan import Scan


@dataclass(frozen=True)
class ScanReader:
    labels: str | None = None
    sequence_order: Sequence[str] | None = None
    check_swaps: bool = True
    allow_missing: bool = False
    keep_in: str | Path | None = None  # a folder for registrations and brain masks, so that each is made once

    def read(self, case: Case, with_label: bool = False) -> Scan:
        return read_scan(
            case,
            with_label=with_label,
            labels=self.labels,
            check_swaps=self.check_swaps,
            allow_missing=self.allow_missing,
            keep_in=self.keep_in,
        )
