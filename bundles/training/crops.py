"""Training samples. Sample n depends on the seed and n alone, so a resumed run sees what an unbroken one would."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import torch
from monai.transforms import Compose
from monai.utils import convert_to_tensor

from bundles.finding.case import Case
from bundles.runtime.processes import process_count, rank
from bundles.training.cache import CachedCases, CaseCache, as_tensors
from bundles.transforms.augmentation.signal import Survey

CASE_ORDER, SAMPLE = range(2)  # separate random streams
MAX_WORKERS = 8
DONOR_MARGIN = 6  # the centres are only a sample of the tumour


class TumourCrops(CachedCases):
    """An endless series of crops that visits every case before it repeats one.

    `tumour_share` of them lie around a tumour voxel, with each tissue equally likely, and the rest around any
    brain voxel. Beside "image" and "label", `transform` is given the crop's "brain" mask, a "survey" of the whole
    brain, a "donor" of other tumours, and the "sequences" and "regions" that the channels are.
    """

    def __init__(
        self,
        data: Sequence[Case | Mapping[str, Any]],
        cache: CaseCache,
        transform: Compose,
        roi_size: Sequence[int],
        tumour_share: float,
        seed: int,
    ) -> None:
        super().__init__(data, cache)
        self.transform, self.roi_size, self.tumour_share, self.seed = transform, np.array(roi_size), tumour_share, seed

    def __getitem__(self, index: int) -> dict[str, Any]:
        lap, place = divmod(index, len(self.entries))
        entry = self.entries[np.random.default_rng([self.seed, CASE_ORDER, lap]).permutation(len(self.entries))[place]]
        random = np.random.default_rng([self.seed, SAMPLE, index])
        label = entry.read("label")
        start = self._start(entry.read("centres"), np.array(label.shape), random)
        crop: dict[str, Any] = as_tensors(self._cut(entry.read("image"), start), self._cut(label, start), self.regions)
        aids = {
            "brain": torch.tensor(self._cut(entry.read("brain"), start))[None],
            "survey": self._survey(entry.read("survey"), np.array(label.shape), start),
            "donor": self._donor,
            "sequences": self.sequences,
            "regions": self.regions,
        }
        augmented: Any = self.transform.set_random_state(int(random.integers(2**32)))(crop | aids)
        return {key: convert_to_tensor(value, track_meta=False) for key, value in augmented.items() if key not in aids}

    def _survey(self, stored: np.ndarray, shape: np.ndarray, start: np.ndarray) -> Survey:
        half = (shape - 1) / 2
        crop_places = [
            ((first + np.arange(size)) / each - 1).clip(-1, 1)
            for first, size, each in zip(start, self.roi_size, half, strict=True)
        ]
        return Survey(np.array(stored[3:]), stored[:3] / half[:, None] - 1, crop_places)

    def _donor(self, random: np.random.RandomState) -> tuple[torch.Tensor, ...] | None:
        """The image and label around the tumour of a random training case, if it has one."""
        entry = self.entries[random.randint(len(self.entries))]
        if not len(voxels := entry.read("centres")[1:].reshape(-1, 3)):
            return None
        sides = zip(voxels.min(axis=0) - DONOR_MARGIN, voxels.max(axis=0) + DONOR_MARGIN + 1, strict=True)
        box = tuple(slice(max(low, 0), high) for low, high in sides)
        return tuple(as_tensors(entry.read("image")[:, *box], entry.read("label")[box], self.regions).values())

    def _start(self, centres: np.ndarray, shape: np.ndarray, random: np.random.Generator) -> np.ndarray:
        brain, *tissues = centres
        voxels = tissues[random.integers(len(tissues))] if tissues and random.random() < self.tumour_share else brain
        # Off centre, or the network would learn that tumour is in the middle.
        start = random.choice(voxels) - random.integers(self.roi_size // 8, self.roi_size - self.roi_size // 8)
        spare = shape - self.roi_size
        return np.clip(start, np.minimum(spare, 0), np.maximum(spare, 0))

    def _cut(self, array: np.ndarray, start: np.ndarray) -> np.ndarray:
        """A brain smaller than the crop is padded with background."""
        x, y, z = (slice(max(first, 0), first + size) for first, size in zip(start, self.roi_size, strict=True))
        part = array[..., x, y, z]
        if part.shape[-3:] == tuple(self.roi_size):
            return part
        before = np.maximum(-start, 0)
        padding = list(zip(before, self.roi_size - before - part.shape[-3:], strict=True))
        return np.pad(part, [(0, 0)] * (array.ndim - 3) + padding)


class CropLoader:
    """Batches from `first_step` on. With several processes, each takes its part of every step's samples."""

    def __init__(
        self, dataset: TumourCrops, batch_size: int, num_workers: int | None, device: torch.device | str
    ) -> None:
        self.dataset, self.batch_size, self.on_gpu = dataset, batch_size, torch.device(device).type == "cuda"
        # On a CPU, workers would only take cores from the network.
        cores = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        self.num_workers = (min(MAX_WORKERS, cores) if self.on_gpu else 0) if num_workers is None else num_workers
        self.first_step = 0

    def __iter__(self) -> Iterator[dict[str, torch.Tensor]]:
        batches = count(self.first_step * process_count() + rank(), process_count())
        loader = torch.utils.data.DataLoader(
            self.dataset,
            batch_sampler=(list(range(n * self.batch_size, (n + 1) * self.batch_size)) for n in batches),
            num_workers=self.num_workers,
            multiprocessing_context="spawn" if self.num_workers else None,
            pin_memory=self.on_gpu,
        )
        return iter(loader)
