"""Makes a Case from the files that belong to one exam."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from bundles.core.errors import Refusal, about
from bundles.core.sequences import SEQUENCES
from bundles.finding.case import Case
from bundles.finding.declarations import Declaration
from bundles.finding.names import LABEL
from bundles.formats.images import description_of
from bundles.formats.stamp import STUDY_STAMP

STACK = "stack"  # the role of a file that holds all four sequences
NUMBERED = tuple(f"{index:04d}" for index in range(len(SEQUENCES)))  # the roles of nnU-Net's files
WITH_THREE = "To segment from the other three, add --allow_missing true."


@dataclass
class Exam:
    id: str
    folder: Path
    files: dict[str, list[Path]] = field(default_factory=dict)  # by role
    patient: str | None = None
    when: str | None = None
    held_out: bool = False
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    brain_masks: list[Path] = field(default_factory=list)

    def add(self, role: str, paths: Sequence[Path]) -> None:
        self.files.setdefault(role, []).extend(paths)

    @property
    def has_scans(self) -> bool:
        return bool(self.files.keys() - {LABEL})


def bind(exam: Exam, declaration: Declaration, sequence_order: Sequence[str] | None) -> Case:
    """What is wrong is recorded in the case and not raised, so that the other cases can go on."""
    labels, files = exam.files.get(LABEL, []), [declaration.path, *chain(*exam.files.values())]
    case = Case(
        exam.id,
        label=labels[0] if len(labels) == 1 else None,
        label_problem=_doubled("label maps", labels) if len(labels) > 1 else None,
        declared_scheme=declaration.scheme(),
        declared_patient=exam.patient,
        when=exam.when,
        held_out=exam.held_out,
        warnings=tuple(exam.warnings),
        brain_masks=tuple(exam.brain_masks),
        notes=tuple(exam.notes),
        places=tuple({exam.folder, *(path.parent for path in files if path)}),
    )
    try:
        found = _sources(exam, declaration, sequence_order)
    except Refusal as refusal:
        return replace(case, problem=str(refusal))
    missing = [sequence for sequence in SEQUENCES if sequence not in found]
    if len(missing) > 1:
        return replace(case, problem=_lacking(exam, missing))
    case = replace(case, sources=tuple(found.values()))
    return replace(case, missing=missing[0], problem=f"{_lacking(exam, missing)} {WITH_THREE}") if missing else case


def _sources(
    exam: Exam, declaration: Declaration, sequence_order: Sequence[str] | None
) -> dict[str, tuple[Path, int | None]]:
    scans = {role: paths for role, paths in exam.files.items() if role != LABEL}
    found: dict[str, list[tuple[Path, int | None]]] = {sequence: [] for sequence in SEQUENCES}
    for role, paths in scans.items():
        for path in paths:
            with about(path):
                if role in SEQUENCES:
                    found[role].append((path, None))
                elif role == STACK:
                    for index, sequence in enumerate(_stack_order(path, declaration, sequence_order)):
                        found[sequence].append((path, index))
                elif role in NUMBERED:
                    found[declaration.order(sequence_order)[int(role)]].append((path, None))
                else:
                    raise Refusal(f"only _{NUMBERED[0]} to _{NUMBERED[-1]} can be sequences. Rename or remove it.")
    for sequence, sources in found.items():
        if len(sources) > 1:
            raise Refusal(_doubled(f"files for {sequence}", [path for path, _ in sources]))
    return {sequence: sources[0] for sequence, sources in found.items() if sources}


def _stack_order(path: Path, declaration: Declaration, sequence_order: Sequence[str] | None) -> tuple[str, ...]:
    return SEQUENCES if description_of(path) == STUDY_STAMP else declaration.order(sequence_order)


def _lacking(exam: Exam, missing: list[str]) -> str:
    present = ", ".join(path.name for paths in exam.files.values() for path in paths) or "no file"
    return (
        f"it has no {' or '.join(missing)}: found {present} in {exam.folder}. "
        f"Add what is missing, under a name such as {exam.id}_{missing[0]}.nii.gz, or list the files in a table."
    )


def _doubled(what: str, paths: list[Path]) -> str:
    return f"it has {len(paths)} {what}: {' and '.join(map(str, paths))}. Keep one, or list the files in a table."
