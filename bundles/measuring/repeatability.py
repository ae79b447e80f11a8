"""How much the measures of an unchanged tumour move from one scan to the next.

`python -m bundles reproduce robustness` measures it, and docs/reference/measurements.md gives the figures.
"""

SHARES = {"wt": 0.13, "tc": 0.18, "et": 0.16}  # of the earlier volume, on rescans with 5 mm slices
OTHER_SHARE = max(SHARES.values())  # for a region of the user's own
LEAST_ML = 0.1


def direction(region: str, then: float, now: float) -> str | None:
    """Whether a volume is "larger" or "smaller". None if a rescan alone could have changed it that much."""
    if abs(now - then) <= max(SHARES.get(region, OTHER_SHARE) * then, LEAST_ML):
        return None
    return "larger" if now > then else "smaller"
