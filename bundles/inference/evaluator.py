"""The Ignite evaluator that validation, inference and `segment` share."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from ignite.engine import Events
from ignite.metrics import Metric
from monai.engines import IterationEvents, SupervisedEvaluator
from monai.engines.utils import default_metric_cmp_fn
from monai.inferers import Inferer
from monai.transforms import Compose

from bundles.bundle.weights import Weights
from bundles.core.errors import ConfigRefusal, Refusal, refuse_all, working_on
from bundles.inference.ensemble import Member, predict, tissues_in
from bundles.inference.loading import CaseLoader
from bundles.runtime.devices import checked_device
from bundles.runtime.processes import gathered
from bundles.runtime.threads import numpy_on_one_thread
from bundles.settings import setting
from bundles.transforms.placement import Item

logger = logging.getLogger(__name__)

CASE_SCORED: Any = "case_scored"  # the event on which metrics are updated


class CaseEvaluator(SupervisedEvaluator):
    """The engine that segments case after case.

    Each iteration's output is the loader's item plus "pred": a label map or, with no postprocessing, logits.

    A case that fails has "refusal" instead. The others go on, and the run then ends by raising a Refusal.

    Args:
        others: further members of an ensemble, whose probabilities are averaged with this network's.
        key_val_metric, additional_metrics, metric_cmp_fn: as in MONAI. A metric is given each case as a list of one
            item, whose "pred" and "label" are (R, X, Y, Z) masks of the regions, as `from_engine` takes it.
    """

    def __init__(
        self,
        device: torch.device | str,
        val_data_loader: CaseLoader,
        network: torch.nn.Module,
        inferer: Inferer,
        postprocessing: Compose | None = None,
        weights: Weights | None = None,
        val_handlers: Sequence[Any] = (),
        amp: bool = True,
        others: Sequence[Member] = (),
        key_val_metric: Mapping[str, Metric] | None = None,
        additional_metrics: Mapping[str, Metric] | None = None,
        metric_cmp_fn: Callable[[float, float], bool] = default_metric_cmp_fn,
    ) -> None:
        device, amp = checked_device(device), setting("amp", amp)
        # The true length needs the data, so it waits for run().
        super().__init__(
            device, val_data_loader, network, 1, inferer=inferer, amp=amp, decollate=False, metric_cmp_fn=metric_cmp_fn
        )
        self.loader = val_data_loader
        preprocessing = getattr(val_data_loader.dataset, "transform", None)
        self.members = [Member(preprocessing, network, inferer, postprocessing, weights, device, amp), *others]
        self.extras: dict[str, Any] = {}  # what handlers add to each case, by name, with the settings that decide it
        self.refusals: list[str] = []
        self.cleanup = ExitStack()  # for what must be done however the run ends
        self.logger.setLevel(logging.CRITICAL)  # Ignite would print each refusal again
        self.state.key_metric_name = next(iter(key_val_metric or ()), None)
        self._metrics = {**(key_val_metric or {}), **(additional_metrics or {})}
        self.register_events(CASE_SCORED)
        for name, metric in self._metrics.items():
            metric.attach(self, name)
            # A case that is refused or skipped has nothing to score, and MONAI's metrics take no other event.
            if self.has_event_handler(metric.iteration_completed, Events.ITERATION_COMPLETED):
                self.remove_event_handler(metric.iteration_completed, Events.ITERATION_COMPLETED)
                self.add_event_handler(CASE_SCORED, metric.iteration_completed)
        self._register_handlers(val_handlers)

    def load_weights(self) -> None:
        for member in self.members:
            if member.weights:
                member.weights.load()

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        self.load_weights()
        self.refusals = []
        self.state.epoch_length = len(self.loader)
        with numpy_on_one_thread(), self.cleanup:
            super().run(global_epoch)
        if reasons := sorted(gathered(self.refusals)):
            raise refuse_all(f"{len(reasons)} case(s) were refused.", reasons)

    def refuse(self, item: Item, reason: str) -> Item:
        logger.warning("Refused %s", item["case"].id)
        self.refusals.append(reason)
        return {"case": item["case"], "refusal": reason, "glimpses": item.get("glimpses")}

    def _iteration(self, engine: SupervisedEvaluator, batchdata: Item) -> Item:
        if "refusal" in batchdata:
            return self.refuse(batchdata, batchdata["refusal"])
        if "image" not in batchdata:
            return batchdata
        first = self.members[0]
        try:
            with working_on(batchdata["case"].id):
                if first.postprocessing is None:
                    self.state.output = batchdata | {"pred": first.logits(batchdata, [])}
                else:
                    self.state.output = predict(self.members, batchdata)
                self.fire_event(IterationEvents.MODEL_COMPLETED)
        except ConfigRefusal:
            raise
        except Refusal as refusal:
            return self.refuse(batchdata, str(refusal))
        return self._scored(self.state.output)

    def _scored(self, item: Item) -> Item:
        if self._metrics and (masks := _as_masks(item, is_logits=self.members[0].postprocessing is None)):
            self.state.output = [item | masks]
            self.fire_event(CASE_SCORED)
        return item


def _as_masks(item: Item, is_logits: bool) -> Item:
    """The prediction and the label as masks of the regions. Empty without a label."""
    regions = item["regions"]
    if is_logits:
        masks = regions.masks(regions.painted((item["pred"] > 0).numpy())), np.asarray(item["label"])
    elif label := item["scan"].label:
        found = tissues_in(item)
        masks = regions.masks(found.data), regions.masks(label.tumour.on(found.grid))
    else:
        return {}
    return {key: torch.as_tensor(each, dtype=torch.float32) for key, each in zip(("pred", "label"), masks, strict=True)}
