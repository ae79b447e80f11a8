"""What a case needs before it is ready: where each sequence must move, and where the brain is."""

import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock

import numpy as np

from bundles.core.errors import Refusal, about
from bundles.core.extras import needing_raw_extra
from bundles.core.grid import Grid, Volume, bounding_box
from bundles.formats.files import write_bytes
from bundles.formats.images import read_image
from bundles.preparing.foreground import MAX_BRAIN_ML, MIN_BRAIN_ML, enclosed

LEAST_STRIPPED_ML, USUAL_ML = 300, (900, 2150)
LEAST_SHARE_IN_HEAD = 0.9

_one_at_a_time = Lock()  # finding a brain takes over a gigabyte


@dataclass(frozen=True, eq=False)
class Preparation:
    brain: Volume  # at 1 mm, on the anchor's axes
    matrices: dict[str, np.ndarray]  # by sequence, in world space. One that stays where it is has none
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def save(self, path: Path) -> None:
        buffer, words = io.BytesIO(), json.dumps([list(self.matrices), self.notes, self.warnings])
        matrices = np.array(list(self.matrices.values()))
        np.savez_compressed(
            buffer, brain=self.brain.data, affine=self.brain.grid.affine, matrices=matrices, words=words
        )
        write_bytes(path, buffer.getbuffer())

    @classmethod
    def load(cls, path: Path) -> "Preparation":
        with np.load(path) as saved:
            (names, notes, warnings), brain = json.loads(str(saved["words"])), saved["brain"]
            matrices = dict(zip(names, saved["matrices"], strict=True))
            return cls(Volume(brain, Grid(brain.shape, saved["affine"])), matrices, notes, warnings)


def prepare(
    volumes: Mapping[str, Volume],
    files: Mapping[str, str],
    to_move: Sequence[str],
    stripped_brain: Volume | None,
    brain_masks: Sequence[Path],
    may_be_mirrored: bool,
) -> Preparation:
    """The first of `volumes` is the anchor. `stripped_brain` is its mask, if it has no skull."""
    first = next(iter(volumes))
    result = Preparation(stripped_brain or volumes[first], {})
    with _one_at_a_time:
        if stripped_brain is None:
            result = _find_brain(volumes[first], files[first], brain_masks)
        if to_move:
            _register(result, volumes, files, to_move, may_be_mirrored)
    return result


def _find_brain(head: Volume, file: str, brain_masks: Sequence[Path]) -> Preparation:
    if given := _given_mask(head, brain_masks):
        brain, source = given, "the brain mask that came with it"
    else:
        with about(file):
            with needing_raw_extra("it has its skull"):
                from bundles.preparing.stripping import find_brain
            brain, source = find_brain(head), "deepbet's brain mask"
    millilitres = np.count_nonzero(brain.data) / 1000
    if not (MIN_BRAIN_ML if given else LEAST_STRIPPED_ML) <= millilitres <= MAX_BRAIN_ML:
        raise Refusal(
            f"{source} holds {millilitres:,.0f} ml of {file}, which is no brain. "
            "Check the scan, or put a good mask named brain_mask.nii.gz beside it."
        )
    doubt = (
        f"{source} holds {millilitres:,.0f} ml, which is unusual: look at its outline, as tumour outside it is missed"
    )
    is_usual = USUAL_ML[0] <= millilitres <= USUAL_ML[1]
    notes = [f"The skull was stripped by {source}, which holds {millilitres:,.0f} ml"]
    return Preparation(brain[bounding_box(brain.data)], {}, notes, [doubt] * (not is_usual))


def _given_mask(head: Volume, paths: Sequence[Path]) -> Volume | None:
    """Of several, as when each sequence has its own, the one on the anchor's lattice."""
    if not paths:
        return None
    images = {path: read_image(path) for path in paths}
    path = max(images, key=lambda path: head.grid.steps_to(images[path].grid) is not None)
    image, grid = images[path], head.grid.canonical().at_one_mm()
    mask = Volume((image.data[..., 0] >= min(0.5, image.data.max() / 2)).astype(np.float32), image.grid)
    brain, values = mask.on(grid, smooth=True) > 0.5, head.on(grid, outside=head.data.min())
    is_air = values < values.min() + 0.2 * (values.mean() - values.min())
    if not head.grid.nests_with(image.grid) or (brain.any() and 1 - is_air[brain].mean() < LEAST_SHARE_IN_HEAD):
        raise Refusal(f"the brain mask {path} does not lie on the head of its T1c. Give one that does, or remove it.")
    return Volume(brain | enclosed(brain), grid)  # stripping tools often leave a tumour's core out


def _register(
    result: Preparation,
    volumes: Mapping[str, Volume],
    files: Mapping[str, str],
    names: Sequence[str],
    may_be_mirrored: bool,
) -> None:
    first = next(iter(volumes))
    with needing_raw_extra(f"{files[first]} and {files[names[0]]} do not line up or have their skulls"):
        from bundles.preparing.alignment import DOUBTFUL_BELOW, Anchor
    anchor = Anchor(volumes[first], result.brain)
    for name in names:
        with about(f"{files[first]} and {files[name]} do not line up"):
            found = anchor.align(volumes[name])
            if may_be_mirrored and anchor.fits_better_mirrored(volumes[name], found):
                raise Refusal(
                    "they agree once one is mirrored, so a header has left and right swapped. Convert it again."
                )
        if found.millimetres:
            result.matrices[name] = found.matrix
            result.notes.append(
                f"{name} was moved by {found.millimetres:.1f} mm on average, with a turn of {found.degrees:.1f}°"
            )
        else:
            result.notes.append(f"{name} was in line with the {first}")
        if found.sharpness < DOUBTFUL_BELOW:
            result.warnings.append(
                f"{name} agrees poorly with the {first} after registration: compare them in the report"
            )
