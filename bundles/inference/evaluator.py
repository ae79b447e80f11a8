"""The Ignite evaluator that validation, inference and `segment` share."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import torch
from monai.engines import IterationEvents, SupervisedEvaluator
from monai.inferers import Inferer
from monai.transforms import Compose

from bundles.core.errors import ConfigRefusal, Refusal, refuse_all, working_on
from bundles.inference.ensemble import Member, predict
from bundles.inference.loading import CaseLoader
from bundles.models.weights import Weights
from bundles.runtime.processes import gathered
from bundles.transforms.placement import Item

logger = logging.getLogger(__name__)


class CaseEvaluator(SupervisedEvaluator):
    """Each iteration's output is the loader's item plus "pred": a label map or, with no postprocessing, logits.

    A case that fails has "refusal" instead. The others go on, and the run then ends by raising a Refusal.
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
    ) -> None:
        # The true length needs the data, so it waits for run().
        super().__init__(torch.device(device), val_data_loader, network, 1, inferer=inferer, amp=amp, decollate=False)
        self.loader = val_data_loader
        preprocessing = getattr(val_data_loader.dataset, "transform", None)
        self.members = [Member(preprocessing, network, inferer, postprocessing, weights, torch.device(device), amp)]
        self.extras: dict[str, Any] = {}  # what handlers add to each case, by name, with the settings that decide it
        self.refusals: list[str] = []
        self.cleanup = ExitStack()  # for what must be done however the run ends
        self.logger.setLevel(logging.CRITICAL)  # Ignite would print each refusal again
        self._register_handlers(val_handlers)

    def load_weights(self) -> None:
        for member in self.members:
            if member.weights:
                member.weights.load()

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        self.load_weights()
        self.refusals = []
        self.state.epoch_length = len(self.loader)
        with self.cleanup:
            super().run(global_epoch)
        if reasons := sorted(gathered(self.refusals)):
            raise refuse_all(f"{len(reasons)} case(s) were refused.", reasons)

    def refuse(self, item: Item, reason: str) -> Item:
        logger.warning("Refused %s", item["case"].id)
        self.refusals.append(reason)
        return {"case": item["case"], "refusal": reason}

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
        return self.state.output
