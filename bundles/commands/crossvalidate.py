import logging
from pathlib import Path

import pandas as pd

from bundles.finding.split import FOLDS
from bundles.scoring.sheet import SCORES_TABLE, log_summary


def crossvalidate(
    dataset_dir: str, output_dir: str, bundle: str, paper: bool = False, overlay: str | None = None, **settings: str
) -> None:
    """Trains all five folds into OUTPUT_DIR/fold_N, and pools their validation scores in one scores.csv.

    For example, python -m bundles crossvalidate labelled folds --bundle swinbts_bundle --epochs 20

    Args:
        dataset_dir: labelled cases.
        output_dir: the same command resumes it.
        bundle: swinbts_bundle, swinvnetr_bundle, or the folder of a bundle.
        paper: use the published network and recipe.
        overlay: segresnet.json, swinunetr.json or a file of your own, to lay over train.json.
        settings: any setting of train.json, as in --epochs 20.
    """
    from bundles.commands.experiments import train_folds, training_options
    from bundles.models.bundle import Bundle

    root, folder = Bundle.named(bundle), Path(output_dir).expanduser()
    overlays = [name for name in ("paper.json" if paper else None, overlay) if name]
    train_folds(root, overlays, folder, range(FOLDS), training_options(root, settings) | {"dataset_dir": dataset_dir})
    logging.getLogger(__name__).info("\nAll %d folds together:", FOLDS)
    log_summary(pd.read_csv(folder / SCORES_TABLE), folder)
