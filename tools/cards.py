"""What the metadata and the model card say about the shipped weights. Measured facts are in its provenance."""

from collections.abc import Mapping, Sequence
from typing import Any

from bundles.bundle.architectures import Architecture
from bundles.experiments.robustness import FLAT, PLAIN, RESECTED, TITLES
from bundles.labels.regions import REGIONS
from bundles.training.card import CARD_METRICS, markdown_table

LICENCE = "CC-BY-NC-4.0"
DATA = (
    "24 patients of BraTS 2021 (CC BY 4.0, but four of its 2023 release under CC BY-NC 4.0; Baid et al., "
    "arXiv:2107.02314; Menze et al., IEEE TMI 34(10), 2015; Bakas et al., Sci Data 4:170117, 2017) and 30 of "
    "BraTS-Africa (CC BY-NC 4.0; Adewole et al., arXiv:2305.19369), with the label maps of the BraTS annotators, and 2 "
    "with multiple sclerosis and no tumour (CC BY; Lesjak et al., Neuroinformatics, 2017). The scans were stored at "
    "8 bits. Six of the patients served for validation in the first three stages. The later recipes and thresholds "
    "were chosen on 16 patients of BraTS 2019, which were never trained on."
)
TEST_DATA = (
    "22 patients of BraTS 2018 (Menze et al., 2015; Bakas et al., 2017; Bakas et al., arXiv:1811.02629), 4 of BraTS "
    "2021 and 4 of BraTS-Africa, used for no training and no choice"
)
LIMITS = (
    "It learned from only 54 tumours, and was tested on 30, nearly all of high grade. Look at every mask.",
    "It is for adult glioma. It knows no metastases or children.",
    "It learned resection cavities from simulations alone. No real labelled scan after surgery has been scored.",
    "It is a third of the paper's width, has a full-resolution path that the paper lacks, and was trained far less.",
    "The core is its weak region, above all in tumours that do not enhance.",
    "It draws enhancing tumour larger in thick slices. A higher threshold undoes that only on average.",
    "A lesion that it is not sure of is left out. The warnings name any of 0.5 ml or more.",
    "The network needs skull-stripped, co-registered scans. With the `raw` extra, others are prepared first.",
)
HARD_COLUMNS = {
    "dice": ("Dice", "{:.3f}"),
    "dice_with_plain": ("Agreement", "{:.3f}"),
    "wt_change": ("Change of WT", "{:.0%}"),
    "et_change": ("Change of ET", "{:.0%}"),
    "worst_false_ml": ("False tumour", "{:.1f} ml"),
    "nodules_kept": ("Nodules kept", "{:.0%}"),
}
RESECTION_COLUMNS = {
    "cavities_called_core": ("Cavities called core", "{:.0%}"),
    "remnants_kept": ("Remnants kept", "{:.0%}"),
    "worst_false_ml": HARD_COLUMNS["worst_false_ml"],
}
DEEPEST_LEVELS = {"SwinBTS": "ETrans", "SwinVNETR": "the non-local block"}
NOTABLE_DICE = 0.01


def shipped_metadata(provenance: Mapping[str, Any]) -> dict[str, Any]:
    default = provenance["test_scores"]["default"]
    means = {f"{metric}_{region.lower()}": default[metric][region][0] for metric in default for region in REGIONS}
    facts = {"licence": LICENCE, "test_data": TEST_DATA, "limits": LIMITS, "score_format": "[mean, 95% interval]"}
    return {
        "data_source": f"{DATA} See docs/data_license.txt.",
        "eval_metrics": {"mean_dice": default["dice"]["mean"][0], **means},
        "sequence_subsets": provenance["sequence_subsets"],
        "weights": facts | dict(provenance),
    }


def shipped_card(architecture: Architecture, provenance: Mapping[str, Any]) -> str:
    scores = provenance["test_scores"]
    lineage = "\n\n".join(map(_training, provenance["lineage"]))
    default = scores["default"]
    overall = {title: default[metric] for metric, title in CARD_METRICS.items()}
    stressed = {
        f"{name} ({each['refused']} refused, scored as missed)" if "refused" in each else name: each["dice"]
        for name, each in scores.items()
        if name != "default"
    }
    rows, enough = provenance["robustness"], " or ".join(map(" with ".join, provenance["sequence_subsets"]))
    limits = "\n".join(f"- {limit}" for limit in LIMITS)
    return f"""\
# {architecture.name} brain tumour segmentation

{architecture.name} is {architecture.summary}.
These weights have {provenance["parameters"] / 1e6:.1f} million parameters.
They are for research: this is not a medical device.

From this folder:

```
python -m monai.bundle run inference --config_file configs/inference.json --dataset_dir DATA --output_dir OUT
```

| | |
|---|---|
| Input | T1c, T1, T2 and FLAIR of one brain. With `--allow_missing true`, any that include {enough} |
| Network output | Logits of tumour core (TC), whole tumour (WT) and enhancing tumour (ET) |
| Saved mask | 1 necrosis, 2 edema, 3 enhancing, on the T1c's grid |
| Overlays on `inference.json` | `evaluate.json` runs `evaluating`, and `explain.json` runs `explaining` |
| Overlays on `train.json` | `full_scale.json` for a GPU, `paper.json` as published, and `multi_gpu_train.json` |

## Scores

The test cases are {TEST_DATA}.
Each cell is the mean by `evaluating`, with its 95% bootstrap interval over patients.

{_table("Default settings", overall)}

{_table("Dice", stressed)}

Noise is Gaussian, in percent of each sequence's range. A mean is over the regions that can be assessed.

### On harder scans

`python -m bundles reproduce robustness` alters the same cases as other scanners would. "Agreement" is the Dice with the
unaltered case's mask, and the changes of volume are means against that mask. "False tumour" lies over 5 mm from the
reference, in the worst case.

{_hard_table([row for row in rows if row["condition"] not in RESECTED], HARD_COLUMNS)}
{_deepest_level(architecture, rows)}
### After surgery, simulated

The same command replaces each core by a cavity. A cavity counts as called core if over a tenth of it is, and a
remnant as kept if a quarter of it is called core.

{_hard_table([row for row in rows if row["condition"] in RESECTED], RESECTION_COLUMNS)}

## Limits

{limits}

## Training

{DATA}

Each stage starts from the one before, with the defaults of the version that is named.

{lineage}

## The paper

{architecture.reference}

The authors report Dice of {architecture.published_dice} (ET / TC / WT) on the BraTS 2021 validation set. Those are
their figures, for the published size and hundreds of patients. This implementation has not been trained at that scale.

## Licence

The weights are under CC BY-NC 4.0, which forbids commercial use. [data_license.txt](data_license.txt) credits the data
in full. The code and configs are under Apache-2.0.
"""


def _training(facts: Mapping[str, Any]) -> str:
    summary = "Version {version} took {steps:,} steps on {cases} cases, in {compute}:".format_map(facts)
    lines = [summary, "", "```", *facts["commands"], "```"]
    if (count := facts.get("stages_averaged", 1)) > 1:
        lines += ["", f"Its weights are the mean, tensor by tensor, of those of the last {count} stages."]
    return "\n".join(lines)


def _deepest_level(architecture: Architecture, rows: Sequence[Mapping[str, Any]]) -> str:
    dice = {row["condition"]: row["dice"] for row in rows if "dice" in row}
    if FLAT not in dice:
        return ""
    gain, block = dice[PLAIN] - dice[FLAT], DEEPEST_LEVELS[architecture.name]
    verdict = f"adds {gain:.3f} to the Dice" if gain >= NOTABLE_DICE else "does next to nothing for the Dice"
    return f"\nBy the last row, {block} {verdict} of these weights.\n"


def _hard_table(rows: Sequence[Mapping[str, Any]], columns: Mapping[str, tuple[str, str]]) -> str:
    lines = [["Condition", *(title for title, _ in columns.values())], ["---"] * (1 + len(columns))]
    for row in rows:
        cells = (cell.format(row[name]) if name in row else "" for name, (_, cell) in columns.items())
        lines.append([TITLES[row["condition"]], *cells])
    return markdown_table(lines)


def _table(title: str, rows: Mapping[str, Mapping[str, list[float]]]) -> str:
    lines = [[title, *REGIONS, "Mean"], ["---"] * (len(REGIONS) + 2)]
    for name, scores in rows.items():
        cell = "{:.1f} ({:.0f}–{:.0f})" if "mm" in name else "{:.3f} ({:.2f}–{:.2f})"
        cells = (cell.format(*scores[key]) if key in scores else "not assessable" for key in (*REGIONS, "mean"))
        lines.append([name, *cells])
    return markdown_table(lines)
