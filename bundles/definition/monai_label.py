"""MONAI Label runs train.json as it is, and says nothing in the config of who is calling."""

import os
import sys

FINE_TUNING = {"learning_rate": 4e-4, "steps_per_epoch": 25}  # Label asks for 50 epochs, on a handful of cases


def label_is_training() -> bool:
    """It trains in a process that has imported it or, on several GPUs, in children that inherit this variable."""
    return (
        "monailabel.tasks.train.bundle" in sys.modules or os.environ.get("MONAI_LABEL_DATASTORE_AUTO_RELOAD") == "false"
    )
