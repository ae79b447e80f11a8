"""Everything follows the image's affine: the brain mask, the label, and the prediction on its way back.

So a user's spatial transform needs only the key "image", provided that it keeps the affine true. That is checked here.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Compose, RandomizableTrait

from bundles.core.errors import ConfigRefusal
from bundles.core.grid import Grid, Volume

Item = dict[str, Any]

MARK_PLACES = ((0.30, 0.62, 0.46), (0.70, 0.43, 0.24))  # shares of each side, which no flip or turn leaves in place
MARK_REACH = 2  # voxels


def grid_of(image: MetaTensor) -> Grid:
    return Grid(tuple(image.shape[1:]), image.affine.numpy())


def moved(channels: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """(C, X, Y, Z) on another grid. Real numbers are interpolated, and masks and labels take the nearest value."""
    if source.matches(target):
        return channels
    return np.stack([Volume(channel, source).on(target, smooth=channels.dtype.kind == "f") for channel in channels])


def brain_of(item: Mapping[Any, Any], key: Any = "image", brain_key: str = "brain") -> np.ndarray:
    """The brain mask of each of the image's channels, on the image's grid as it is now."""
    image, brain = item[key], item[brain_key]
    masks = moved(brain.numpy().astype(bool, copy=False), grid_of(brain), grid_of(image))
    return masks if len(masks) == len(image) else np.broadcast_to(masks.any(axis=0), image.shape)


def check_placement(preprocessing: Compose, item: Item) -> None:
    """Refuses, by name, a step that is random or that moves voxels without saying so in the affine."""
    steps = list(preprocessing.flatten().transforms)
    while steps and _is_ours(steps[-1]):
        steps.pop()
    for step in steps:
        if not _is_ours(step):
            _check_step(step, item)
        item = step(item)


def _is_ours(step: object) -> bool:
    return type(step).__module__.startswith("bundles.")


def _check_step(step: Callable[[Item], Item], item: Item) -> None:
    name = type(step).__name__
    if isinstance(step, RandomizableTrait):
        raise ConfigRefusal(f"{name} in preprocessing is random. Move it to train#preprocessing.")
    if not isinstance(item.get("image"), MetaTensor):
        raise ConfigRefusal(f"preprocessing has {name} before bundles.LoadScand. Put that first.")
    grid = grid_of(item["image"])
    for shares in MARK_PLACES:
        centre = (np.array(shares) * grid.shape).astype(int)
        dark, bright = (step(_marked(item, centre, extreme))["image"] for extreme in (torch.amin, torch.amax))
        if not isinstance(bright, MetaTensor) or bright.ndim != 4:
            raise ConfigRefusal(f"{name} in preprocessing drops the image's affine or its axes. Take it out.")
        if dark.shape != bright.shape or not (change := (bright.float() - dark.float()).abs().sum(dim=0)).any():
            continue  # the mark changed a crop, or was cropped away
        after = grid_of(bright)
        found = after.to_world(np.argwhere(change.numpy() > float(change.max()) / 2).mean(axis=0))
        if np.linalg.norm(found - grid.to_world(centre)) > 1.5 * max(*after.spacing, *grid.spacing):
            raise ConfigRefusal(
                f"{name} in preprocessing moves voxels in a way that the image's affine does not record, so it cannot "
                "be undone on the mask. Use a transform such as Orientationd, Flipd, Spacingd or SpatialPadd."
            )


def _marked(item: Item, centre: np.ndarray, extreme: Callable[..., torch.Tensor]) -> Item:
    copy: Item = {key: value.clone() if isinstance(value, torch.Tensor) else value for key, value in item.items()}
    voxels = copy["image"].as_tensor()
    box = (slice(max(0, index - MARK_REACH), index + MARK_REACH + 1) for index in centre)
    voxels[:, *box] = extreme(voxels, dim=(1, 2, 3), keepdim=True)
    return copy
