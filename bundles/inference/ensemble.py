"""Several bundles as one network. The scan is read once, and each member prepares it in its own way."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from monai.data import Dataset
from monai.inferers import Inferer
from monai.transforms import Activationsd, Compose
from torch import Tensor, nn

from bundles.cases.case import Case
from bundles.definition.launch import LaunchCheck, parse_bundle
from bundles.definition.recipes import bundle_folders
from bundles.definition.settings import InferenceSettings
from bundles.definition.weights import WeightsLoader
from bundles.definition.wiring import CLEANING_SETTINGS
from bundles.engine import CaseEvaluator, CaseLoader
from bundles.inference.sliding_window import BrainInferer
from bundles.inference.votes import Vote, as_vote
from bundles.transforms.loading import LoadScand
from bundles.transforms.restoring import RestoreLabelMapd
from bundles.transforms.specks import DropSpecksd


class Ensemble:
    """Built from each bundle's own inference.json. `settings` apply to all of them."""

    def __init__(self, bundles: str | Path | Sequence[str | Path] | None, **settings: Any) -> None:
        self._parsers = [parse_bundle(root, **settings) for root in bundle_folders(bundles)]
        self.weights: list[WeightsLoader] = self._each("weights_loader")
        self.settings: InferenceSettings = self.weights[0].settings

    def evaluator(self, cases: Sequence[Case], handlers: Sequence[Any]) -> CaseEvaluator:
        settings, each = self.settings, [loader.settings for loader in self.weights]
        after_loading = (Compose(steps.transforms[1:]) for steps in self._each("preprocessing"))
        members = nn.ModuleList(map(Member, after_loading, self._each("inferer"), self._each("network")))
        load = LoadScand(None, settings.sequence_order, settings.check_swaps, allow_missing=settings.allow_missing)
        mildest = {name: min(getattr(own, name) for own in each) for name in CLEANING_SETTINGS}
        return CaseEvaluator(
            settings.device,
            CaseLoader(Dataset(cases, load)),
            members,
            EnsembleInferer(),
            Compose([Activationsd("pred", sigmoid=True), DropSpecksd(**mildest), RestoreLabelMapd()]),
            [*map(LaunchCheck, each), *self.weights, *handlers],
            settings.amp,
        )

    def _each(self, component: str) -> list[Any]:
        return [parser.get_parsed_content(component) for parser in self._parsers]


class Member(nn.Module):
    def __init__(self, preprocessing: Callable[[Any], Any], inferer: BrainInferer, network: nn.Module) -> None:
        super().__init__()
        self.preprocessing, self.inferer, self.network = preprocessing, inferer, network

    def forward(self, scan: Tensor, votes: list[Vote]) -> Tensor:
        """(1, 4, X, Y, Z) as read -> (1, 3, X, Y, Z) logits."""
        image = self.preprocessing({"image": scan[0].to("cpu", copy=True)})["image"]
        logits = self.inferer(image[None].to(scan.device), self.network, votes=votes)
        if not self.inferer.tta:  # else each flip has voted
            votes.append(as_vote(logits))
        return logits.cpu()


class EnsembleInferer(Inferer):
    """Averages the members' probabilities."""

    def __call__(self, inputs: Tensor, network: Any, *args: Any, votes: list[Vote] | None = None, **_: Any) -> Tensor:
        """(1, 4, X, Y, Z) as read -> (1, 3, X, Y, Z) logits."""
        members: Sequence[Member] = network
        logits = (member(inputs, [] if votes is None else votes) for member in members)
        if len(members) == 1:
            return next(logits)
        return torch.logit(sum((each.sigmoid() for each in logits), torch.zeros(())) / len(members), eps=1e-6)
