"""The measurements in volumes.csv."""

import numpy as np

from bundles.core.grid import Volume
from bundles.core.labels import REGIONS, assessable, regions_of

VOLUME_OF = {region: f"{region.lower()}_ml" for region in REGIONS}
MEASURED_COLUMNS = (*VOLUME_OF.values(), "lesions")


def millilitres(tissues: Volume, missing: str | None = None) -> dict[str, float | None]:
    """By column. A region that cannot be assessed has no volume, which is not a volume of zero."""
    return {
        column: round(int(np.count_nonzero(mask)) * tissues.grid.voxel_mm3 / 1000, 6)
        if assessable(region, missing)
        else None
        for (region, column), mask in zip(VOLUME_OF.items(), regions_of(tissues.data), strict=True)
    }
