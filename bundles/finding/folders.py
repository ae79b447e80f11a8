"""Groups the image files under a folder into exams, by their names."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from bundles.core.errors import Refusal
from bundles.core.sequences import SEQUENCES
from bundles.finding.binding import STACK, Exam
from bundles.finding.names import LABEL, ParsedName, names_brain_mask, parse_name
from bundles.finding.walking import files_under
from bundles.formats.images import description_of, image_stem, read_header
from bundles.formats.stamp import VOLUMES_TABLE, Stamp

LABEL_FOLDER = re.compile(r"labels(tr|ts|val?)?|label|masks?|segs?|segmentations?|gt", re.IGNORECASE)
TEST_FOLDER = "imagesTs"
NUMBERED_NAME = re.compile(r"(.+)_(\d{4})")
MISNAMED_LABELS = {"W39_1998.09.19_Segm": "BraTS20_Training_355"}  # in the Kaggle copy of BraTS 2020

Named = tuple[Path, ParsedName]


def image_files(root: Path) -> Iterator[tuple[Path, str, Path]]:
    """(folder, stem, path) of each image. A file wrapped in a folder called X.nii counts as X.nii."""
    for path in files_under(root):
        if (stem := image_stem(path)) is not None:
            wrapper = image_stem(path.parent)
            yield (path.parent.parent, wrapper, path) if wrapper else (path.parent, stem, path)


def find_exams(root: Path) -> tuple[list[Exam], list[Path]]:
    """The exams under `root`, some perhaps with only a label, and the images that belong to none."""
    by_folder: dict[Path, list[Named]] = defaultdict(list)
    unnamed, brain_masks = [], defaultdict(list)
    for folder, stem, path in image_files(root):
        if names_brain_mask(stem):
            brain_masks[folder].append(path)
        elif (name := _identify(root, folder, stem, path)) is None:
            unnamed.append(path)
        elif name.role == LABEL or not _is_bids_copy(root, folder):
            by_folder[folder].append((path, name))
    exams = [exam for folder, files in by_folder.items() for exam in _group(folder, files)]
    scanned = Counter(exam.folder for exam in exams if exam.has_scans)
    for exam in exams:
        own = re.compile(rf"{re.escape(exam.id)}(?![^\W_])", re.IGNORECASE)
        exam.brain_masks = [
            path for path in brain_masks[exam.folder] if scanned[exam.folder] == 1 or own.match(path.name)
        ]
    return _attach_labels(exams), [path for path in unnamed if not is_our_mask(path)]


def is_our_mask(path: Path) -> bool:
    return path.name.endswith(".nii.gz") and Stamp.parse(description_of(path)) is not None


def _is_earlier_output(folder: Path, path: Path) -> bool:
    """An output folder may be called masks/ too. A mask that someone moved out of it is a reference."""
    return (folder / VOLUMES_TABLE).exists() and is_our_mask(path)


def _identify(root: Path, folder: Path, stem: str, path: Path) -> ParsedName | None:
    name = parse_name(stem)
    if name and name.role == LABEL:
        return ParsedName(LABEL, MISNAMED_LABELS[stem], "") if stem in MISNAMED_LABELS else name
    if not name and _in_label_folder(root, folder) and not _is_earlier_output(folder, path):
        return ParsedName(LABEL, stem, "")
    if is_our_mask(path):
        return None
    numbered = NUMBERED_NAME.fullmatch(stem)
    try:
        if (not name or name.after) and read_header(path).channels == len(SEQUENCES):
            return ParsedName(STACK, stem, "")
    except Refusal:
        if not (name or numbered):
            return ParsedName(STACK, stem, "")  # reading it will say what is wrong
    if numbered and (not name or folder.name.startswith("images")):
        return ParsedName(numbered[2], numbered[1], "")
    return name


def _in_label_folder(root: Path, folder: Path) -> bool:
    below = folder.parts[len(root.parts) :]
    return bool(below and LABEL_FOLDER.fullmatch(below[-1])) or below[-2:-1] == ("labels",)  # or labels/final


def _is_bids_copy(root: Path, folder: Path) -> bool:
    """BIDS keeps processed and unconverted copies of the same scans beside them."""
    top = folder.parts[len(root.parts) :][:1]
    return top in (("derivatives",), ("sourcedata",)) and any(root.glob("sub-*"))


def _group(folder: Path, files: list[Named]) -> list[Exam]:
    """A case is named by what precedes the sequence, else by what follows it, else by its folder."""
    by_prefix: dict[str, list[Named]] = defaultdict(list)
    for path, name in files:
        by_prefix[name.before.casefold()].append((path, name))
    exams: dict[str, Exam] = {}
    for group in by_prefix.values():
        prefix = group[0][1].before
        suffix_is_case = _suffixes_separate_cases([name for _, name in group])
        for path, name in group:
            case = "_".join(filter(None, (prefix, name.after if suffix_is_case else ""))) or folder.name
            exam = exams.setdefault(case.casefold(), Exam(case, folder, held_out=folder.name == TEST_FOLDER))
            exam.add(name.role, [path])
            if image_stem(path) in MISNAMED_LABELS:
                exam.warnings.append(f"{path.name} was taken as its label map")
    return _adopt_bare_label(folder, list(exams.values()))


def _suffixes_separate_cases(names: list[ParsedName]) -> bool:
    """True of T1_p1, T2_p1, T1_p2, T2_p2 and of seg_p1, seg_p2, but not of T1_mprage, T2_tse."""
    if all(name.role == LABEL for name in names):
        return not names[0].before
    roles = defaultdict(set)
    for name in names:
        roles[name.after].add(name.role)
    doubled = len({name.role for name in names}) < len(names)
    return doubled and sum(len(found) > 1 for found in roles.values()) > 1


def _adopt_bare_label(folder: Path, exams: list[Exam]) -> list[Exam]:
    """A seg.nii.gz belongs to the only case in its folder, whatever that is called."""
    scanned = [exam for exam in exams if exam.has_scans]
    bare = next((exam for exam in exams if exam.id == folder.name and not exam.has_scans), None)
    if bare and len(scanned) == 1:
        scanned[0].add(LABEL, bare.files[LABEL])
        exams.remove(bare)
    return exams


def _attach_labels(exams: list[Exam]) -> list[Exam]:
    """A label kept in another folder goes to the case of the same name."""
    scanned = {exam.id.casefold(): exam for exam in exams if exam.has_scans}
    kept = []
    for exam in exams:
        if exam.has_scans or exam.id.casefold() not in scanned:
            kept.append(exam)
        else:
            scanned[exam.id.casefold()].add(LABEL, exam.files[LABEL])
    return kept
