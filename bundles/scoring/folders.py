"""Scores saved masks against references."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

from bundles.core.errors import Refusal, about
from bundles.finding.case import Case
from bundles.finding.label_files import find_predictions, find_references
from bundles.preparing.label_maps import LabelMap, read_label_map
from bundles.scoring.sheet import CaseScores

logger = logging.getLogger(__name__)


@dataclass
class Scored:
    scores: list[CaseScores] = field(default_factory=list)
    references: dict[str, LabelMap] = field(default_factory=dict)  # by case
    numberings: list[str] = field(default_factory=list)  # of the predictions that were read
    refusals: list[str] = field(default_factory=list)


def score_folders(
    predictions: Path, references: Path, labels: str | None = None, prediction_labels: str | None = None
) -> Scored:
    """A prediction that is absent or refused counts as missed."""
    predicted = {case.id.casefold(): case for case in find_predictions(predictions)}
    pairs = [(case, predicted.pop(case.id.casefold(), None)) for case in find_references(references, predictions)]
    if len(pairs) == len(predicted) == 1 and predictions.is_file() and references.is_file():
        pairs = [(pairs[0][0], predicted.popitem()[1])]
    if not any(match for _, match in pairs):
        raise Refusal(
            f"no prediction has the name of a reference: the first are {next(iter(predicted.values())).id} and "
            f"{pairs[0][0].id}. Name each prediction CASE.nii.gz."
        )
    scored = Scored()
    for case, match in pairs:
        reference = prediction = None
        try:
            with about(f"Case {case.id}"):
                scored.references[case.id] = reference = read_label_map(case, labels)
                prediction = match and _read_prediction(match, reference, labels, prediction_labels)
        except Refusal as refusal:
            scored.refusals.append(str(refusal))
        if reference and prediction:
            known = (stamp.trained_on, stamp.missing) if (stamp := prediction.stamp) else (False, None)
            scored.scores.append(CaseScores.of(case.id, prediction.whole, reference, *known))
            scored.numberings.append(prediction.numbering)
        elif reference:
            scored.scores.append(CaseScores.of(case.id, None, reference))
    if predicted:
        logger.warning("No reference, so not scored: %s", ", ".join(case.id for case in predicted.values()))
    return scored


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
