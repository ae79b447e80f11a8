"""Which lesions or foci of several visits are the same."""

from collections.abc import Hashable, Mapping
from itertools import combinations

import numpy as np
from scipy import ndimage
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from bundles.core.grid import Volume
from bundles.measuring.lesions import points_of

NEAR_MM = 3  # what registration and the brain's own shifting may leave
MOST_POINTS = 20_000
LEAST_SHARE_SEEN = 0.5

type Track[Name: Hashable] = dict[Name, list[int]]
"""One lesion or focus: its numbers in each mask. It has several where it merges or splits, and none where it is not."""


def tracks[Name: Hashable](masks: Mapping[Name, list[Volume]]) -> list[Track[Name]]:
    """Joins the parts of different masks that lie near each other. All are in one world space, and count from 1."""
    parts = {(name, n): part for name, own in masks.items() for n, part in enumerate(own, start=1)}
    points = {key: _sampled(part) for key, part in parts.items()}
    trees, groups = {key: KDTree(each) for key, each in points.items()}, DisjointSet(parts)
    for first, second in combinations(parts, 2):
        if first[0] != second[0] and not groups.connected(first, second):
            reach = max(NEAR_MM, *parts[first].grid.spacing, *parts[second].grid.spacing)
            if np.isfinite(trees[first].query(points[second], distance_upper_bound=reach)[0]).any():
                groups.merge(first, second)
    return [{name: sorted(n for own, n in group if own == name) for name in masks} for group in groups.subsets()]


def is_within(part: Volume, brain: Volume) -> bool:
    """Whether another visit's scan shows this part's place."""
    where = brain.grid.to_voxels(_sampled(part)).T
    return bool(ndimage.map_coordinates(brain.data > 0, where, order=0).mean() >= LEAST_SHARE_SEEN)


def _sampled(part: Volume) -> np.ndarray:
    points = points_of(part)
    return points[:: 1 + len(points) // MOST_POINTS]
