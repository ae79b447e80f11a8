"""The measurements in volumes.csv."""

from typing import Any

from bundles.core.grid import Volume
from bundles.core.labels import REGIONS, assessable, regions_of
from bundles.core.lesions import find_lesions

MEASURED_COLUMNS = (*(f"{region.lower()}_ml" for region in REGIONS), "lesions")


def measure(tissues: Volume, missing: str | None = None) -> dict[str, Any]:
    """A region that cannot be assessed has no volume, which is not a volume of zero."""
    regions = dict(zip(REGIONS, regions_of(tissues.data), strict=True))
    voxel_mm3 = tissues.grid.voxel_mm3
    millilitres = {
        f"{name.lower()}_ml": round(int(mask.sum()) * voxel_mm3 / 1000, 6) if assessable(name, missing) else None
        for name, mask in regions.items()
    }
    return millilitres | {"lesions": sum(lesion.counts for lesion in find_lesions(regions["WT"], voxel_mm3))}
