import logging
from pathlib import Path

from bundles.cases.phantoms import write_phantoms
from bundles.errors import Refusal
from bundles.files import check_empty, timestamped_folder

logger = logging.getLogger(__name__)

TRAINING_SEEDS, UNSEEN_SEEDS = range(20), range(100, 105)
EPOCHS = 4
SYNTHETIC = "The scans are synthetic phantoms: the scores show that the pipeline works, not how it does on patients."


def demo(output_dir: str | None = None, architecture: str = "SwinBTS", steps: int = 600) -> None:
    """Trains a small network on synthetic phantoms, then segments and scores unseen ones.

    Args:
        output_dir: a new folder; a fresh results/TIMESTAMP if not given.
        architecture: SwinBTS or SwinVNETR.
        steps: training steps.
    """
    from bundles.definition.launch import open_bundle
    from bundles.definition.recipes import RECIPES

    if architecture not in RECIPES:
        raise Refusal(f"architecture is {architecture}, but must be {' or '.join(RECIPES)}.")
    folder = Path(output_dir).expanduser() if output_dir else timestamped_folder(Path("results"))
    check_empty(folder)
    logger.info(SYNTHETIC)
    write_phantoms(folder / "phantoms/train", TRAINING_SEEDS)
    write_phantoms(folder / "phantoms/unseen", UNSEEN_SEEDS)

    recipe = {"roi_size": 48, "epochs": EPOCHS, "steps_per_epoch": max(1, steps // EPOCHS), "val_interval": 1}
    run, phantoms = folder / "run", folder / "phantoms"
    bundle = RECIPES[architecture].folder
    open_bundle(bundle, ["train.json"], dataset_dir=phantoms / "train", output_dir=run, **recipe).run()
    logger.info("\nSegmenting %d phantoms that training never saw", len(UNSEEN_SEEDS))
    evaluation = ["inference.json", "evaluate.json"]
    open_bundle(run, evaluation, dataset_dir=phantoms / "unseen", output_dir=folder / "masks").run()
    logger.info("\n%s\nEverything is in %s. Open masks/report.html there.", SYNTHETIC, folder)
