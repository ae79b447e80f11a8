"""report.html: every case of a folder whose mask is still the one that its pictures show."""

import math
import os
from collections import Counter
from pathlib import Path
from statistics import fmean
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from bundles.cases.labels import REGIONS, TISSUE_NAMES
from bundles.cases.readers import description_of
from bundles.cases.stamp import REPORT_FOLDER
from bundles.files import read_json
from bundles.inference.masks import mask_path
from bundles.reports.pictures import HEAT_COLOURS
from bundles.reports.plots import box_plots
from bundles.reports.viewer_data import data_url
from bundles.reports.views import OPACITY, PLANES, TISSUE_COLOURS
from bundles.scoring.metrics import METRIC_TITLES
from bundles.version import __version__

Entry = dict[str, Any]

PLOTTED = ("dice", "lesion_dice", "hd95")


def cohort_page(folder: Path, refusals: list[dict[str, str]]) -> str:
    entries = (read_json(path) for path in sorted((folder / REPORT_FOLDER).glob("[!.]*.json")))
    cases = sorted((_row(entry) for entry in entries if _is_current(folder, entry)), key=_doubt_first)
    templates = FileSystemLoader(Path(__file__).with_name("page"))
    environment = Environment(loader=templates, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return environment.get_template("report.html").render(
        cases=cases,
        refusals=sorted(refusals, key=lambda refusal: refusal["case"]),
        weights=Counter(case["weights"] for case in cases),
        scored=any(case["dice"] for case in cases),
        judged=any(case["confidence"] is not None for case in cases),
        plots=data_url(box_plots(_panels(cases)), "PNG") if len(cases) > 1 else None,
        regions=list(REGIONS),
        planes=PLANES,
        style={"names": TISSUE_NAMES, "tissues": TISSUE_COLOURS, "opacity": OPACITY, "heat": HEAT_COLOURS.tolist()},
        version=__version__,
    )


def _is_current(folder: Path, entry: Entry) -> bool:
    return description_of(mask_path(folder, entry["case"])) == entry["stamp"]


def _row(entry: Entry) -> Entry:
    scores = {name: each for name, each in entry.get("scores", {}).items() if not math.isnan(each["dice"])}
    dice = {name: each["dice"] for name, each in scores.items()}
    return entry | {
        "url": f"{REPORT_FOLDER}/{quote(os.fsencode(entry['case']))}",
        "scores": scores,
        "dice": dice,
        "mean_dice": fmean(dice.values()) if dice else None,
        "volumes": {name: entry[f"{name.lower()}_ml"] for name in REGIONS},
    }


def _doubt_first(row: Entry) -> float:
    """Confidence is a Dice too, of the votes with each other, so it stands in where there is no reference."""
    return next((value for value in (row["mean_dice"], row["confidence"]) if value is not None), math.inf)


def _panels(cases: list[Entry]) -> dict[str, Any]:
    scored = [case["scores"] for case in cases if case["scores"]]
    panels = {
        METRIC_TITLES[metric]: {name: [each[name][metric] for each in scored if name in each] for name in REGIONS}
        for metric in (PLOTTED if scored else ())
    }
    panels["Volume (ml)"] = {
        name: [ml for case in cases if (ml := case["volumes"][name]) is not None] for name in REGIONS
    }
    return {title: {"": regions} for title, regions in panels.items()}
