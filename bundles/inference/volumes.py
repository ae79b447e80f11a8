"""The measurements in volumes.csv."""

from bundles.cases.grid import Volume
from bundles.cases.labels import REGIONS, assessable, regions_of
from bundles.cases.lesions import find_lesions

VOLUME_COLUMNS = (
    "case",
    *(f"{region.lower()}_ml" for region in REGIONS),
    "lesions",
    "warnings",
    "missing",
    "confidence",
)


def measure(tissues: Volume, missing: str | None = None) -> dict[str, float | None]:
    """A region that cannot be assessed has no volume, which is not a volume of zero."""
    regions = dict(zip(REGIONS, regions_of(tissues.data), strict=True))
    voxel_mm3 = tissues.grid.voxel_mm3
    millilitres = {
        f"{name.lower()}_ml": round(int(mask.sum()) * voxel_mm3 / 1000, 6) if assessable(name, missing) else None
        for name, mask in regions.items()
    }
    return millilitres | {"lesions": sum(lesion.counts for lesion in find_lesions(regions["WT"], voxel_mm3))}
