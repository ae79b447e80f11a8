"""The measurements in volumes.csv."""

from bundles.cases.grid import Volume
from bundles.cases.labels import REGIONS, regions_of
from bundles.cases.lesions import find_lesions

VOLUME_COLUMNS = ("case", *(f"{region.lower()}_ml" for region in REGIONS), "lesions", "warnings")


def measure(tissues: Volume) -> dict[str, float | int]:
    regions = dict(zip(REGIONS, regions_of(tissues.data), strict=True))
    voxel_mm3 = tissues.grid.voxel_mm3
    millilitres = {f"{name.lower()}_ml": round(int(mask.sum()) * voxel_mm3 / 1000, 6) for name, mask in regions.items()}
    return millilitres | {"lesions": sum(lesion.counts for lesion in find_lesions(regions["WT"], voxel_mm3))}
