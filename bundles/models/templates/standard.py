"""All the configs of a bundle."""

from bundles.models.config import Config, plain_copy
from bundles.models.templates.inference import evaluate_overlay, explain_overlay, inference_config
from bundles.models.templates.recipes import FULL_SCALE, Recipe
from bundles.models.templates.training import multi_gpu_overlay, other_network_overlays, pretrain_config, train_config

LOGGING = """\
[loggers]
keys=root,bundles

[handlers]
keys=console

[formatters]
keys=plain

[logger_root]
level=WARNING
handlers=console

[logger_bundles]
level=INFO
handlers=
qualname=bundles

[handler_console]
class=StreamHandler
formatter=plain
args=(sys.stdout,)

[formatter_plain]
format=%(message)s
"""


def standard_configs(recipe: Recipe) -> dict[str, Config]:
    """By file name, and free to be changed."""
    configs = {
        "train.json": train_config(recipe),
        "paper.json": recipe.paper,
        "full_scale.json": FULL_SCALE,
        "multi_gpu_train.json": multi_gpu_overlay(),
        **other_network_overlays(),
        "inference.json": inference_config(recipe),
        "evaluate.json": evaluate_overlay(),
        "explain.json": explain_overlay(),
    }
    return plain_copy(configs | ({"pretrain.json": pretrain_config(recipe)} if recipe.pretraining else {}))
