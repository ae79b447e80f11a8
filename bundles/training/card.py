"""The model card of a run."""

from collections.abc import Mapping
from typing import Any

from bundles.cases.labels import REGIONS
from bundles.cases.sequences import SEQUENCES
from bundles.definition.recipes import RECIPES
from bundles.definition.settings import TrainingSettings
from bundles.definition.shipped import CARD_METRICS


def model_card(settings: TrainingSettings, split: Mapping[str, Any], scores: Mapping[str, float]) -> str:
    recipe = RECIPES[settings.architecture]
    return f"""\
# {settings.bundle_id}

{recipe.architecture}, {recipe.summary}, at width {settings.feature_size}. It segments brain tumours in skull-stripped,
co-registered MRI ({", ".join(SEQUENCES)}). It is for research, and is not a medical device.

From this folder:

    python -m monai.bundle run inference --config_file configs/inference.json --dataset_dir DATA --output_dir OUT

## Training

{settings.total_steps:,} steps on {len(split["training"])} case(s), with the settings at the top of configs/train.json.
LICENSE covers the configs. The weights are subject to the terms of the data that they were trained on.

## Scores

{_score_table(scores, len(split["validation"]))}

## Reference

{recipe.reference}
"""


def _score_table(scores: Mapping[str, float], cases: int) -> str:
    if not scores:
        return "None: the run is not finished." if cases else "None: the run had no validation cases."
    rows = [
        [f"Mean of {cases} validation case(s)", *REGIONS],
        ["---"] * (len(REGIONS) + 1),
        *(
            [title, *(f"{scores[f'{name}_{region.lower()}']:.3f}" for region in REGIONS)]
            for name, title in CARD_METRICS.items()
        ),
    ]
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"{table}\n\nThese cases also chose the epoch, so new cases may score lower."
