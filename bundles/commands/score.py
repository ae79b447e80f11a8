from pathlib import Path

from bundles.cases.labels import scheme_named
from bundles.scoring.folders import score_folders


def score(
    predictions: str,
    references: str,
    output_dir: str | None = None,
    labels: str | None = None,
    prediction_labels: str | None = None,
) -> None:
    """Scores saved masks against references, and writes scores.csv.

    Args:
        predictions: a folder of masks named CASE.nii.gz, or one mask.
        references: a labelled dataset, a folder of label maps, or one label map.
        output_dir: a fresh results/TIMESTAMP if not given.
        labels: how the references are numbered, where nothing else says so.
        prediction_labels: how the predictions are numbered, if they are not ours and differ from `labels`.
    """
    schemes = (scheme_named(name).name if name else None for name in (labels, prediction_labels))
    folder = Path(output_dir).expanduser() if output_dir else None
    score_folders(Path(predictions), Path(references), folder, *schemes)
