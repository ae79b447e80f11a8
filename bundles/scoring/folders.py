"""Scores saved masks against references."""

import logging
from pathlib import Path

from bundles.cases.case import Case
from bundles.cases.grid import Volume
from bundles.cases.label_maps import LabelMap, read_label_map
from bundles.cases.masks import find_predictions, find_references
from bundles.errors import Refusal, about, refuse_all
from bundles.files import timestamped_folder
from bundles.scoring.sheet import CaseScores, log_numbering, write_scores

logger = logging.getLogger(__name__)


def score_folders(
    predictions: Path,
    references: Path,
    output_dir: Path | None,
    labels: str | None = None,
    prediction_labels: str | None = None,
) -> None:
    """A prediction that is absent or refused counts as missed. Refusals are raised once the rest is scored."""
    predicted = {case.id.casefold(): case for case in find_predictions(predictions)}
    pairs = [(case, predicted.pop(case.id.casefold(), None)) for case in find_references(references, predictions)]
    if len(pairs) == len(predicted) == 1 and predictions.is_file() and references.is_file():
        pairs = [(pairs[0][0], predicted.popitem()[1])]
    if not any(match for _, match in pairs):
        raise Refusal(
            f"no prediction has the name of a reference: the first are {next(iter(predicted.values())).id} and "
            f"{pairs[0][0].id}. Name each prediction CASE.nii.gz."
        )
    scores, numberings, refusals = [], [], []
    for case, match in pairs:
        reference = prediction = None
        try:
            with about(f"Case {case.id}"):
                reference = read_label_map(case, labels)
                prediction = match and _read_prediction(match, reference, labels, prediction_labels)
        except Refusal as refusal:
            refusals.append(str(refusal))
        if reference and prediction:
            whole = Volume(prediction.tumour.on(prediction.grid), prediction.grid)
            known = (stamp.trained_on, stamp.missing) if (stamp := prediction.stamp) else (False, None)
            scores.append(CaseScores.of(case.id, whole, reference, *known))
            numberings.append(prediction.numbering)
        elif reference:
            scores.append(CaseScores.of(case.id, None, reference))
    if numberings:
        write_scores(output_dir or timestamped_folder(Path("results")), scores)
        log_numbering("prediction", numberings)
    if predicted:
        logger.warning("No reference, so not scored: %s", ", ".join(case.id for case in predicted.values()))
    if refusals:
        raise refuse_all(f"{len(refusals)} case(s) were refused.", refusals)


def _read_prediction(case: Case, reference: LabelMap, labels: str | None, prediction_labels: str | None) -> LabelMap:
    if labels and not prediction_labels and not case.declared_scheme:
        prediction = read_label_map(case, labels, given_by="labels", setting="prediction_labels")
    else:
        prediction = read_label_map(case, prediction_labels, given_by="prediction_labels", setting="prediction_labels")
    if not prediction.grid.nests_with(reference.grid):
        raise Refusal(
            f"{case.label} does not line up with its reference: it has {prediction.grid}, and the reference "
            f"{reference.grid}. Save it with the header of its scan."
        )
    return prediction
