"""How many cores a process may use, and how its threads share them."""

import os
from contextlib import AbstractContextManager

from threadpoolctl import ThreadpoolController


def usable_cores() -> int:
    """The cores that this process is bound to, or that Slurm gave its task if those are fewer."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, int(os.environ.get("SLURM_CPUS_PER_TASK", cores)))


def environment_for_overlap() -> dict[str, str]:
    """PyTorch's idle threads would spin on the cores that reading and saving need. It reads this as it is imported."""
    return {"GOMP_SPINCOUNT": os.environ.get("GOMP_SPINCOUNT", "1000")}


def numpy_on_one_thread() -> AbstractContextManager[object]:
    """Keeps the OpenBLAS of NumPy's and SciPy's wheels to the calling thread, and leaves PyTorch's BLAS alone.

    Our products are small, and after each its idle threads would spin on the cores that the network needs.
    """
    return ThreadpoolController().select(prefix="libscipy_openblas").limit(limits=1)
