"""The Ignite evaluator that validation, inference and evaluation share: whole cases, one at a time."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from monai.engines import IterationEvents, SupervisedEvaluator
from monai.inferers import Inferer
from monai.networks import eval_mode

from bundles.cases.discovery import as_case
from bundles.errors import Refusal, exit_on_refusal, refuse_all, unburied
from bundles.processes import autocast, gathered, join_processes, keep_freed_memory, process_count, rank

logger = logging.getLogger(__name__)

Item = dict[str, Any]


class CaseLoader:
    """Gives this process its share of the cases, each once, and reads the next while one is in the network.

    A case that cannot be read comes as {"case", "refusal"}. A process with no share gets one empty item,
    because Ignite skips the end of an empty epoch, where the other processes wait for it.
    """

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset

    def _share(self) -> range:
        return range(rank(), len(self.dataset), process_count())

    def __len__(self) -> int:
        return max(1, len(self._share()))

    def __iter__(self) -> Iterator[Item]:
        if not (share := self._share()):
            yield {}
            return
        with ThreadPoolExecutor(1) as reader:
            ahead = [reader.submit(self._read, share[0])]
            for following in [*share[1:], None]:
                ahead[0].result()
                if following is not None:
                    ahead.append(reader.submit(self._read, following))
                yield ahead.pop(0).result()

    def _read(self, index: int) -> Item:
        try:
            with unburied():
                return self.dataset[index]
        except Refusal as refusal:
            return {"case": as_case(self.dataset.data[index]), "refusal": str(refusal)}


class CaseEvaluator(SupervisedEvaluator):
    """Each iteration's output is the loader's item plus "pred" and "votes". Refused cases end the run with an error."""

    def __init__(
        self,
        device: torch.device,
        val_data_loader: CaseLoader,
        network: torch.nn.Module,
        inferer: Inferer,
        postprocessing: Callable[[Item], Item] | None = None,
        val_handlers: Sequence[Any] = (),
        amp: bool = True,
    ) -> None:
        # The true length needs the data, so it waits for run().
        super().__init__(
            device, val_data_loader, network, 1, inferer=inferer, val_handlers=val_handlers, amp=amp, decollate=False
        )
        self.postprocessing = postprocessing
        self.refusals: list[dict[str, str]] = []
        self.logger.setLevel(logging.CRITICAL)  # Ignite would print each refusal again

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        with exit_on_refusal():
            keep_freed_memory()
            join_processes(self.state.device)
            self.refusals = []
            self.state.epoch_length = len(self.data_loader)  # type: ignore[arg-type]
            super().run(global_epoch)
            if refusals := gathered(self.refusals):
                reasons = sorted(refusal["reason"] for refusal in refusals)
                raise refuse_all(f"{len(reasons)} case(s) were refused.", reasons) if rank() == 0 else SystemExit(1)

    def refuse(self, item: Item, reason: str) -> None:
        logger.warning("Refused %s", item["case"].id)
        self.refusals.append({"case": item["case"].id, "reason": reason})
        item.pop("pred", None)

    def _iteration(self, engine: SupervisedEvaluator, batchdata: Item) -> Item:
        if "refusal" in batchdata:
            self.refuse(batchdata, batchdata["refusal"])
        if "image" not in batchdata:
            return batchdata
        device = self.state.device
        item: Item = batchdata | {"votes": []}
        with eval_mode(self.network), autocast(device, self.amp):
            logits = self.inferer(item["image"][None].to(device), self.network, votes=item["votes"])[0].cpu()
        item["pred"] = logits
        if not logits.sum().isfinite():
            self.refuse(item, f"Case {item['case'].id}: the network's output is not finite. Try --amp false.")
            return item
        self.state.output = self.postprocessing(item) if self.postprocessing else item
        self.fire_event(IterationEvents.MODEL_COMPLETED)
        return self.state.output
