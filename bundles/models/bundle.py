"""A bundle's folder, as our own commands open it. One of an earlier format is migrated as it is read."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser
from monai.bundle.utils import merge_kv

from bundles.core.errors import Refusal, unburied
from bundles.formats.files import read_json
from bundles.models.config import Config, plain_copy
from bundles.models.layout import CODE_ROOT, CONFIGS_FOLDER, MAIN_CONFIGS, METADATA_FILE, OVERLAYS
from bundles.models.migrations.configs import migrated
from bundles.models.scripts import importing_scripts_of
from bundles.models.settings import PATH_SETTINGS, refuse_unknown
from bundles.models.slips import warn_of_unused
from bundles.models.templates.recipes import RECIPES

BundleNames = str | Path | Sequence[str | Path] | None


class Bundle:
    def __init__(self, root: Path) -> None:
        self.root = root

    @classmethod
    def named(cls, name: str | Path) -> "Bundle":
        """A bundle's folder, or the name of one of ours."""
        ours = {recipe.bundle: recipe.folder for recipe in RECIPES.values()}
        for root in (Path(name).expanduser(), ours.get(str(name))):
            if root and (root / CONFIGS_FOLDER / "inference.json").is_file():
                return cls(root)
        raise Refusal(f"{name} is not a bundle. Give {' or '.join(ours)}, or the folder of a run.")

    @cached_property
    def configs(self) -> dict[str, Config]:
        """The standard configs and the metadata, by file name."""
        paths = (self.root / CONFIGS_FOLDER / name for name in (*MAIN_CONFIGS, *OVERLAYS, METADATA_FILE.name))
        return migrated({path.name: read_json(path) for path in paths if path.is_file()})

    @property
    def metadata(self) -> dict[str, Any]:
        return self.configs[METADATA_FILE.name]

    def open(self, *names: str, **settings: Any) -> "OpenConfig":
        """A config with its overlays and overrides, merged as `monai.bundle run` does. An overlay may be a file."""
        parser = ConfigParser({})
        for name in names:
            if name not in self.configs and not Path(name).is_file():
                raise Refusal(f"{self.root} has no {CONFIGS_FOLDER / name}.")
            for key, value in plain_copy(self.configs.get(name) or ConfigParser.load_config_file(name)).items():
                merge_kv(parser, key, value)
        refuse_unknown((name.split("#")[0] for name in settings), parser.get())
        # As text, a path that holds # or starts with @ would be taken for an id.
        paths = {name: Path(settings[name]) for name in PATH_SETTINGS if isinstance(settings.get(name), str)}
        parser.update(settings | paths | {"bundle_root": self.root, parser.meta_key: self.metadata})
        warn_of_unused(list(settings), parser.get())
        return OpenConfig(self.root, parser)


class OpenConfig:
    """Builds a config's components by id, each once."""

    def __init__(self, root: Path, parser: ConfigParser) -> None:
        self.root, self.parser = root, parser

    def build(self, *ids: str) -> list[Any]:
        with unburied(), importing_scripts_of(self.root):
            return [self.parser.get_parsed_content(name) for name in ("launch", *ids)][1:]

    def __getitem__(self, name: str) -> Any:
        return self.build(name)[0]

    def run(self, engine: str) -> Any:
        """Runs the engine with this id, and returns it."""
        with importing_scripts_of(self.root):
            with unburied():
                built = self.parser.get_parsed_content(engine)
            built.run()
        return built


def bundles_named(names: BundleNames) -> list[Bundle]:
    """Text is split at commas. With no names, the bundles that came with this code."""
    if not names:
        in_archive = (CODE_ROOT / CONFIGS_FOLDER).is_dir()
        names = [CODE_ROOT] if in_archive else [recipe.folder for recipe in RECIPES.values()]
    elif isinstance(names, str | Path):
        names = [names] if Path(names).is_dir() else [name.strip() for name in str(names).split(",")]
    found = [Bundle.named(name) for name in names]
    if len({bundle.root.resolve() for bundle in found}) < len(found):
        raise Refusal("a bundle is named twice. Name each once.")
    return found
