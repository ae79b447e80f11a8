"""Tuning of a process that reads one case and saves another beside the networks."""

import os


def environment_for_overlap() -> dict[str, str]:
    """PyTorch's idle threads would spin on the cores that reading and saving need. It reads this as it is imported."""
    return {"GOMP_SPINCOUNT": os.environ.get("GOMP_SPINCOUNT", "1000")}
