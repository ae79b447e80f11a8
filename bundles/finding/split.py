"""Seeded five-fold splits by patient."""

import hashlib
import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from scipy.cluster.hierarchy import DisjointSet

from bundles.core.errors import Refusal
from bundles.finding.case import Case, LazyCases

logger = logging.getLogger(__name__)

FOLDS = 5


class Split:
    """Fold `fold` validates and the others train. With "all", every case trains."""

    def __init__(self, cases: Sequence[Case], fold: int | str, seed: int) -> None:
        self.cases, self.fold, self.seed = cases, fold, seed
        self.training = LazyCases(lambda: [case for case, fold in self._folds if fold != self.fold])
        self.validation = LazyCases(lambda: [case for case, fold in self._folds if fold == self.fold])

    @cached_property
    def _folds(self) -> list[tuple[Case, int]]:
        cases = [case for case in self.cases if not case.held_out]
        if len(cases) < len(self.cases):
            logger.info("Left out %d case(s) that the dataset lists for testing", len(self.cases) - len(cases))
        # A hash shuffles alike on every platform and NumPy version.
        patients = sorted({case.patient for case in cases}, key=self._shuffled)
        needed = 1 if isinstance(self.fold, str) else max(2, self.fold + 1)
        if len(patients) < needed:
            raise Refusal(
                f"fold {self.fold} needs at least {needed} patient(s), but there are {len(patients)}. "
                "Add cases, or train without validation by --fold all."
            )
        fold_of = {patient: rank % FOLDS for rank, patient in enumerate(patients)}
        return [(case, fold_of[case.patient]) for case in cases]

    def _shuffled(self, patient: str) -> bytes:
        return hashlib.sha256(f"{self.seed}:{patient}".encode(errors="replace")).digest()


def with_twins_joined(cases: Sequence[Case], twins: Iterable[tuple[int, int]]) -> list[Case]:
    """Makes one patient of each pair of places in `cases`, as when two BraTS editions lie in one folder."""
    patients = DisjointSet(case.patient for case in cases)
    for first, second in twins:
        patients.merge(cases[first].patient, cases[second].patient)
    return [replace(case, declared_patient=min(patients.subset(case.patient))) for case in cases]
