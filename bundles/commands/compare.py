from pathlib import Path

from bundles.formats.files import given_or_timestamped
from bundles.scoring.sheet import SCORES_TABLE


def compare(*scores: str, output_dir: str | None = None) -> None:
    """Pairs two or more scores.csv by case, and tests each model against the first.

    For example, python -m bundles compare first/scores.csv second/scores.csv --output_dir compared

    Args:
        scores: scores.csv files, or their folders.
        output_dir: a fresh results/TIMESTAMP if not given.
    """
    from bundles.reports.comparison import compare_scores

    paths = [path / SCORES_TABLE if path.is_dir() else path for path in (Path(name).expanduser() for name in scores)]
    compare_scores(paths, given_or_timestamped(output_dir))
