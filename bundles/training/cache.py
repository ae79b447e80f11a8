"""Preprocessed cases on disk, so that a crop costs one small read and memory does not grow with the dataset.

MONAI's PersistentDataset is keyed by paths, so it would serve an edited label stale, and it loads whole volumes.
"""

import hashlib
import io
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.transforms import Compose
from tqdm import tqdm

from bundles.cases.case import Case
from bundles.cases.discovery import as_case
from bundles.cases.labels import BACKGROUND, TISSUE_NAMES, regions_of
from bundles.errors import Refusal, refuse_all, unburied
from bundles.files import read_json, write_bytes, write_json
from bundles.version import __version__

CENTRES_PER_TISSUE = 500
MAX_READERS = 8
FLOAT16_LIMIT = 6e4


@dataclass(frozen=True)
class CachedCase:
    case: Case
    stem: Path
    fingerprint: str
    warnings: tuple[str, ...]

    def read(self, part: str) -> np.ndarray:
        """Maps "image" (4, X, Y, Z), "label" (X, Y, Z) or "centres" (tissue, n, 3) without loading it."""
        return np.load(self.stem.with_suffix(f".{part}.npy"), mmap_mode="r")


class CaseCache:
    def __init__(self, transform: Compose) -> None:
        self.transform = transform

    def prepare(self, items: Sequence[Case | Mapping[str, Any]], folder: Path) -> list[CachedCase]:
        """Reads and checks every case that is not cached yet, and refuses them together."""
        order = getattr(self.transform.transforms[0], "sequence_order", None)
        cases = [as_case(item, order) for item in items]
        reasons = [f"Case {case.id}: {case.problem}" for case in cases if case.problem]
        if not reasons:
            with ThreadPoolExecutor(min(MAX_READERS, os.cpu_count() or 1)) as readers:
                results = readers.map(lambda case: self._try(case, folder), cases)
                outcomes = list(tqdm(results, "Reading cases", len(cases), leave=False, disable=None, unit="case"))
            reasons = [outcome for outcome in outcomes if isinstance(outcome, str)]
        if reasons:
            raise refuse_all(f"{len(reasons)} of {len(cases)} case(s) cannot be trained on.", reasons)
        return [outcome for outcome in outcomes if isinstance(outcome, CachedCase)]

    def _try(self, case: Case, folder: Path) -> CachedCase | str:
        stem = folder / self._key(case)
        if not all(stem.with_suffix(f".{part}").exists() for part in ("json", "image.npy", "label.npy", "centres.npy")):
            try:
                with unburied():
                    _store(stem, self.transform(case))
            except Refusal as refusal:
                return str(refusal)
        notes = read_json(stem.with_suffix(".json"))
        return CachedCase(case, stem, notes["fingerprint"], tuple(notes["warnings"]))

    def _key(self, case: Case) -> str:
        """From the files' content, what they were bound as, the preprocessing, and this code's version."""
        steps = [(type(step).__name__, vars(step)) for step in self.transform.transforms]
        names = [(path.name, index) for path, index in case.sources]
        key = hashlib.sha256(repr((__version__, steps, names, replace(case, sources=(), label=None))).encode())
        for path in filter(Path.is_file, case.files):
            with path.open("rb") as file:
                key.update(hashlib.file_digest(file, "sha256").digest())
        return key.hexdigest()[:32]


def _store(stem: Path, item: Any) -> None:
    image = item["image"].numpy()
    label = item["label"][0].numpy() if "label" in item else np.zeros(image.shape[1:], np.uint8)
    random = np.random.default_rng(0)
    centres = []
    for tissue in TISSUE_NAMES:
        voxels = np.flatnonzero(image.any(axis=0) if tissue == BACKGROUND else label == tissue)
        if voxels.size:
            centres.append(np.transpose(np.unravel_index(random.choice(voxels, CENTRES_PER_TISSUE), label.shape)))
    halved = torch.from_numpy(image).clamp(-FLOAT16_LIMIT, FLOAT16_LIMIT).half().numpy()
    for part, array in {"image": halved, "label": label, "centres": np.array(centres, np.int16)}.items():
        buffer = io.BytesIO()
        np.save(buffer, array)
        write_bytes(stem.with_suffix(f".{part}.npy"), buffer.getbuffer())
    write_json(stem.with_suffix(".json"), {"fingerprint": item["scan"].fingerprint, "warnings": item["scan"].warnings})


class CachedCases(torch.utils.data.Dataset[dict[str, Any]]):
    """Whole cases: "image" (4, X, Y, Z) and "label" (3, X, Y, Z). The run fills `entries` when it starts."""

    def __init__(self, data: Sequence[Case | Mapping[str, Any]], cache: CaseCache) -> None:
        self.data, self.cache = data, cache
        self.entries: list[CachedCase] = []

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, index: int) -> dict[str, Any]:
        entry = self.entries[index]
        return {"case": entry.case} | as_tensors(entry.read("image"), entry.read("label"))

    def __getstate__(self) -> dict[str, Any]:
        """Loader workers need only the entries."""
        return vars(self) | {"data": ()}


def as_tensors(image: np.ndarray, tissues: np.ndarray) -> dict[str, torch.Tensor]:
    return {"image": torch.from_numpy(np.array(image)).float(), "label": torch.from_numpy(regions_of(tissues))}
