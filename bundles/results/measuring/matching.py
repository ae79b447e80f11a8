"""Which lesions of a visit are those of the visit before."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from bundles.core.grid import Volume
from bundles.results.measuring.lesions import points_of

NEAR_MM = 3  # what registration and the brain's own shifting may leave
MOST_POINTS = 20_000
LEAST_SHARE_SEEN = 0.5


@dataclass(frozen=True)
class Match:
    """Lesions by their numbers. Several on one side have merged or split, and none on one side is new or gone."""

    earlier: list[int]
    later: list[int]
    was_seen: bool = True  # the visit that lacks it has a scan of its place


def match_lesions(
    earlier: list[Volume], later: list[Volume], earlier_brain: Volume, later_brain: Volume
) -> list[Match]:
    """All lie in one world space."""
    lesions = {(side, n): each for side, own in enumerate((earlier, later)) for n, each in enumerate(own, start=1)}
    points = {key: (own := points_of(each))[:: 1 + len(own) // MOST_POINTS] for key, each in lesions.items()}
    groups = DisjointSet(lesions)
    for old in (key for key in lesions if key[0] == 0):
        tree = KDTree(points[old])
        for new in (key for key in lesions if key[0] == 1):
            reach = max(NEAR_MM, *lesions[old].grid.spacing, *lesions[new].grid.spacing)
            if np.isfinite(tree.query(points[new], distance_upper_bound=reach)[0]).any():
                groups.merge(old, new)
    matches = []
    for group in groups.subsets():
        numbers = [sorted(n for own_side, n in group if own_side == side) for side in range(2)]
        other = later_brain if numbers[0] else earlier_brain
        where = other.grid.to_voxels(points[min(group)]).T
        seen = ndimage.map_coordinates(other.data > 0, where, order=0).mean() >= LEAST_SHARE_SEEN
        matches.append(Match(numbers[0], numbers[1], bool(all(numbers) or seen)))
    return sorted(matches, key=lambda match: (not match.later, match.later, match.earlier))
