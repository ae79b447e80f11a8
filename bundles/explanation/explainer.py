"""Adds each case's heat maps to the evaluator's output, for the handlers that save and show them."""

from dataclasses import replace

import numpy as np
import torch
from ignite.engine import Events
from monai.engines import IterationEvents
from monai.utils import convert_to_tensor
from torch import Tensor, nn

from bundles.cases.grid import Volume
from bundles.cases.labels import REGIONS, regions_of
from bundles.cases.sequences import SEQUENCES
from bundles.engine import CaseEvaluator, Item
from bundles.explanation.attention import non_local_attention
from bundles.explanation.gradcam import gradcam
from bundles.explanation.layers import check_layer
from bundles.inference.sliding_window import BrainInferer
from bundles.inference.votes import uncertainty
from shared_networks import SwinBTS, SwinVNETR
from shared_networks.etrans import ETransBlock
from shared_networks.non_local import NonLocalBlock

AROUND_ETRANS = {"etrans_before": "encoder.2", "etrans_after": "bottleneck"}
WHOLE_TUMOUR = list(REGIONS).index("WT")


class Explainer:
    """Sets "maps": by name, (X, Y, Z) values in 0..1 on the working grid. It works on the mask as it is saved."""

    def __init__(self, network: nn.Module, inferer: BrainInferer, layer: str, centre_heat: bool) -> None:
        self.network, self.inferer, self.layer, self.centre_heat = network, inferer, layer, centre_heat

    def attach(self, engine: CaseEvaluator) -> None:
        engine.add_event_handler(Events.STARTED, self._start)
        engine.add_event_handler(IterationEvents.MODEL_COMPLETED, self._explain)

    def _start(self, engine: CaseEvaluator) -> None:
        self.network.eval().requires_grad_(False)  # so that no gradient is traced before the layer
        check_layer(self.layer, self.network, len(SEQUENCES), engine.state.device)

    def _explain(self, engine: CaseEvaluator) -> None:
        item: Item = engine.state.output
        scan, image = item["scan"], convert_to_tensor(item["image"], track_meta=False)[None].to(engine.state.device)
        regions = torch.from_numpy(regions_of(Volume(item["pred"][0].numpy(), scan.input_grid).on(scan.grid)))
        item["maps"] = {name: _scaled(heat.cpu()) for name, heat in self._heat(image, regions).items()}
        if not item["votes"]:  # for the uncertainty only: the mask stays the one that inference gives
            self.inferer.flipped(image, self.network, item["votes"])
        empty = [name for name, mask in zip(REGIONS, regions, strict=True) if not mask.any()]
        notes = (f"the mask has no {name}, so that Grad-CAM map is empty" for name in empty)
        item["scan"] = replace(scan, warnings=(*scan.warnings, *notes))

    def _heat(self, image: Tensor, regions: Tensor) -> dict[str, Tensor]:
        network = self.network
        around = AROUND_ETRANS if isinstance(network, SwinBTS) and _has_etrans(network) else {}
        layers = list(dict.fromkeys([self.layer, *around.values()]))
        by_layer = dict(
            zip(layers, gradcam(network, self.inferer.slide, image, regions, layers, self.centre_heat), strict=True)
        )
        heat = {f"gradcam_{name.lower()}": each for name, each in zip(REGIONS, by_layer[self.layer], strict=True)}
        heat |= {name: by_layer[layer][WHOLE_TUMOUR] for name, layer in around.items()}
        if isinstance(network, SwinVNETR) and isinstance(network.non_local, NonLocalBlock):
            heat["attention"] = non_local_attention(network, image, regions[WHOLE_TUMOUR]) * image[0].any(dim=0)
        return heat


class UncertaintyMapper:
    """Adds "uncertainty" to the maps of each case that had several votes."""

    def attach(self, engine: CaseEvaluator) -> None:
        engine.add_event_handler(IterationEvents.MODEL_COMPLETED, self._add)

    def _add(self, engine: CaseEvaluator) -> None:
        item: Item = engine.state.output
        if len(item["votes"]) > 1:
            item.setdefault("maps", {})["uncertainty"] = uncertainty(item["votes"], item["scan"].missing)


def _has_etrans(network: SwinBTS) -> bool:
    return any(isinstance(module, ETransBlock) for module in network.bottleneck.modules())


def _scaled(heat: Tensor) -> np.ndarray:
    return (heat / heat.max() if heat.any() else heat).numpy()
