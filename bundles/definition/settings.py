"""Every top-level setting of a config, with its default. This is the one place that validates them.

Stored runs pass only the settings of their day, so a default here must never change what an old run means.
A bundle that wants another value says so in recipes.py.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import torch
from packaging.version import Version
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from bundles.cases.labels import DEFAULT_SCHEME, scheme_named
from bundles.cases.sequences import parse_order
from bundles.cases.split import FOLDS
from bundles.definition.monai_label import label_is_training
from bundles.errors import Refusal, exit_on_refusal
from bundles.processes import default_device
from bundles.version import __version__


def _path(value: Any) -> Path:
    if not isinstance(value, str | Path):
        raise ValueError("It was not read as a path, so start it with ./")
    return Path(value).expanduser()


def _none_by_name(value: Any) -> Any:
    """MONAI ignores an override that is None, so a setting that an overlay turned on is turned off by a word."""
    if str(value).lower() in ("none", "null", "false", ""):
        return None
    return str(value) if isinstance(value, Path) else value


def _sides(value: Any) -> Any:
    return (value,) * 3 if isinstance(value, int) else value


def _device(value: Any) -> torch.device:
    try:
        device = torch.device(value)
    except (RuntimeError, TypeError):
        raise ValueError("Write cpu, cuda or cuda:N") from None
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ValueError(f"PyTorch sees {torch.cuda.device_count()} GPU(s) here")
    return default_device() if device.type == "cuda" and device.index is None else device


Count = Annotated[int, Field(strict=True, ge=1)]
Whole = Annotated[int, Field(strict=True, ge=0)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Side = Annotated[int, Field(strict=True, ge=16, le=512)]
UserPath = Annotated[Path, BeforeValidator(_path)]
SchemeName = Annotated[str, BeforeValidator(lambda name: scheme_named(name).name)]
Order = Annotated[tuple[str, ...], BeforeValidator(parse_order)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True)

    bundle_id: str
    architecture: Literal["SwinBTS", "SwinVNETR"]
    bundle_root: UserPath = Path()
    dataset_dir: UserPath | None = None
    output_dir: UserPath | None = None
    labels: SchemeName | None = None
    sequence_order: Order | None = None
    check_swaps: bool = True
    device: Annotated[torch.device, BeforeValidator(_device)] = Field(default_factory=default_device, exclude=True)
    amp: bool = True

    roi_size: Annotated[tuple[Side, Side, Side], BeforeValidator(_sides)] = (64, 64, 64)
    overlap: Annotated[float, Field(ge=0, le=0.9)] = 0.25
    window_growth: Annotated[float, Field(ge=1, le=4)] = 1.0
    normalisation: Literal["zscore", "minmax"] = "zscore"
    feature_size: Annotated[int, Field(strict=True, ge=8, multiple_of=8)] = 32
    window_size: Count
    dropout: Rate = 0.0
    drop_path: Rate = 0.1
    use_nfce: bool = True
    bottleneck: Literal["etrans", "transformer", "convolution", "none"] = "etrans"
    bottleneck_depth: Count = 2
    use_conv_block: bool = True
    use_non_local: bool = True
    head_width: Annotated[Annotated[int, Field(strict=True, ge=2)] | None, BeforeValidator(_none_by_name)] = None
    use_detail_path: bool = False
    min_part_ml: Amount = 0.0
    min_part_probability: Rate = 0.0


class InferenceSettings(Settings):
    output_labels: SchemeName = DEFAULT_SCHEME
    tta: bool = False
    noise_sigma: Amount = 0.0
    allow_missing: bool = False
    report: bool = False
    layer: str | None = None
    centre_heat: bool = True


class TrainingSettings(Settings):
    fold: Annotated[int, Field(strict=True, ge=0, lt=FOLDS)] | Literal["all"] = 0
    seed: Annotated[int, Field(strict=True, ge=0, lt=2**32)] = 0
    init_weights: UserPath | None = None
    imagenet_weights: Annotated[str | None, BeforeValidator(_none_by_name)] = None
    epochs: Count = 100
    steps_per_epoch: Count = 250
    val_interval: Count = 5
    batch_size: Count = 2
    learning_rate: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 2e-3
    weight_decay: Amount = 0.01
    warmup_steps: Whole = 100
    max_grad_norm: Amount = 1.0
    squared_dice: bool = False
    tumour_share: Share = 0.67
    use_muon: bool = False
    augment_share: Share = 0.0
    sequence_dropout: Share = 0.0
    use_checkpoint: bool = False
    compile: bool = False
    num_workers: Whole | None = None
    cache_dir: UserPath | None = None

    @property
    def total_steps(self) -> int:
        return self.epochs * self.steps_per_epoch

    @property
    def warmup(self) -> int:
        """A short run must not be all warm-up."""
        return min(self.warmup_steps, self.total_steps // 10)


class PretrainingSettings(TrainingSettings):
    batch_size: Annotated[int, Field(strict=True, ge=2)] = 2  # the contrastive task needs another crop
    mask_ratio: Annotated[float, Field(gt=0, lt=1)] = 0.3

    @field_validator("roi_size")
    @classmethod
    def _can_turn(cls, sides: tuple[int, ...]) -> tuple[int, ...]:
        if sides[0] != sides[1]:
            raise ValueError("The rotation task needs the first two sides equal")
        return sides


def _check_version(written_by: str) -> None:
    """Any version runs earlier bundles. A process imports only one copy, so a later bundle may meet it."""
    if Version(written_by).release[:2] > Version(__version__).release[:2]:
        raise Refusal(
            f"this bundle needs version {written_by} of the shared code, but this process has imported {__version__} "
            f"from {Path(__file__).parents[2]}. Upgrade that copy, or run this bundle in a process of its own."
        )


@exit_on_refusal()
def pretraining_settings(written_by: str = __version__, **values: Any) -> PretrainingSettings:
    _check_version(written_by)
    return PretrainingSettings(**values)


@exit_on_refusal()
def training_settings(
    written_by: str = __version__, in_monai_label: Mapping[str, Any] | None = None, **values: Any
) -> TrainingSettings:
    _check_version(written_by)
    return TrainingSettings(**values | (dict(in_monai_label or {}) if label_is_training() else {}))


@exit_on_refusal()
def inference_settings(written_by: str = __version__, **values: Any) -> InferenceSettings:
    _check_version(written_by)
    return InferenceSettings(**values)
