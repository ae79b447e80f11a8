"""report.html: every case that a folder has a record of."""

import math
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from bundles.core.labels import REGIONS, TISSUE_COLOURS, TISSUE_NAMES
from bundles.formats.stamp import REPORT_FOLDER
from bundles.reports.pictures import HEAT_COLOURS
from bundles.reports.plots import box_plots
from bundles.reports.viewer_data import data_url
from bundles.reports.views import OPACITY, PLANES
from bundles.results.records import Record
from bundles.results.tables import volume_rows
from bundles.scoring.metrics import METRIC_TITLES
from bundles.version import __version__

Entry = dict[str, Any]

PLOTTED = ("dice", "lesion_dice", "hd95")


def cohort_page(records: Sequence[Record]) -> str:
    cases = sorted((_row(record) for record in records if record.mask), key=_doubt_first)
    templates = FileSystemLoader(Path(__file__).with_name("page"))
    environment = Environment(loader=templates, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return environment.get_template("report.html").render(
        cases=cases,
        refusals=[record.refusal for record in records if record.refusal],
        weights=Counter(case["weights"] for case in cases),
        scored=any(case["dice"] for case in cases),
        judged=any(case["confidence"] is not None for case in cases),
        plots=data_url(box_plots(_panels(cases)), "PNG") if len(cases) > 1 else None,
        regions=list(REGIONS),
        planes=PLANES,
        style={"names": TISSUE_NAMES, "tissues": TISSUE_COLOURS, "opacity": OPACITY, "heat": HEAT_COLOURS.tolist()},
        version=__version__,
    )


def _row(record: Record) -> Entry:
    assert record.mask
    (entry,) = volume_rows([record])
    by_region = record.scores.by_region if record.scores else {}
    scores = {name: each for name, each in by_region.items() if not math.isnan(each["dice"])}
    dice = {name: each["dice"] for name, each in scores.items()}
    return entry | {
        "url": f"{REPORT_FOLDER}/{quote(os.fsencode(entry['case']))}",
        "notes": "".join(f"{note}. " for note in record.mask.notes).strip(),
        "drawn": record.mask.drawn,
        "weights": record.mask.weights or "not recorded",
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
