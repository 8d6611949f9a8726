"""Composes configs without Hydra's global instance, which may belong to the calling program."""

import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from riskdiff.errors import InputError
from riskdiff.imports import code_dirs
from riskdiff.runs.config.loader import Loader, remembered
from riskdiff.runs.config.locator import CONF, EXPERIMENTS
from riskdiff.runs.config.mistakes import check_numbers, check_values, explained
from riskdiff.runs.config.released import newer_defaults

GROUPS = (
    "data",
    "method",
    "sde",
    "backbone",
    "noise",
    "corruption",
    "sampler",
    "trainer",
    "optimizer",
    "callbacks",
    "metrics",
    "logger",
    "experiment",
)
LISTS = ("callbacks", "metrics", "logger")
"""These groups take several options at once, as in `callbacks=[early_stopping,best_checkpoint]`."""


class Composition(NamedTuple):
    cfg: DictConfig
    """What a run is built from."""
    hydra: DictConfig
    """Where runs go and how they are launched."""

    @property
    def choices(self) -> dict[str, str | None]:
        """The option taken in each group."""
        chosen = {group: self.hydra.runtime.choices.get(group) for group in GROUPS}
        typed = dict(line.partition("=")[::2] for line in self.hydra.overrides.task)
        return chosen | {group: typed[group] for group in LISTS if "[" in typed.get(group, "")}


class Composer:
    """The built-in options and experiments, and those in a user's `config_dir`."""

    def __init__(self, config_dir: Path | None = None) -> None:
        if not OmegaConf.has_resolver("now"):
            setup_globals()
        for file in EXPERIMENTS.glob("*.yaml"):
            with explained():
                node = remembered(file.read_bytes(), partial(OmegaConf.load, file))
            ConfigStore.instance().store(file.stem, node, group="experiment", package="_global_")
        search_path = create_config_search_path(str(CONF))
        self.code_dirs = code_dirs(config_dir)
        if config_dir is not None:
            _check_config_dir(config_dir)
            last = SearchPathQuery(provider="schema")
            search_path.prepend("command-line", f"file://{config_dir.resolve()}", anchor=last)
        self.loader = Loader(search_path)
        self._newer: dict[str, dict[str, Any]] = {}

    def parse(self, overrides: Sequence[str]) -> list[Override]:
        with explained():
            return OverridesParser.create(self.loader).parse_overrides(list(overrides))

    def load(self, overrides: Sequence[str]) -> DictConfig:
        """Compose a config that still has its `hydra` node."""
        lines = [self._checked(override) for override in self.parse(overrides)]
        with explained(self.loader, lines):
            return self.loader.load_configuration("config", lines, RunMode.RUN)

    def _checked(self, override: Override) -> str:
        """A group takes one named option. Hydra users are used to typing `+experiment=`."""
        group, line = override.key_or_group, str(override.input_line)
        if group == "trainer.num_nodes":
            return line.lstrip("+")  # the first release had no such key, so it had to be added
        if group not in GROUPS or override.package or override.is_sweep_override():
            return line
        if override.is_delete() or not isinstance(
            override.value(), (str, list) if group in LISTS else str
        ):
            options = ", ".join(self.loader.get_group_options(group))
            raise InputError(f"{line} names no option of {group}. Choose from: {options}.")
        return line.lstrip("+")

    def compose(self, overrides: Sequence[str]) -> Composition:
        cfg = self.load(overrides)
        with open_dict(cfg):
            hydra = cfg.pop("hydra")
        with explained():
            check_values(cfg)
            check_numbers(cfg, self.loader, overrides)
            injected = OmegaConf.select(cfg, "corruption.noise")
            if isinstance(injected, str):
                # `corruption.noise=NAME` names an option of the noise group.
                with open_dict(cfg):
                    cfg.corruption.noise = self.load([f"noise={injected}"]).noise
        return Composition(cfg, hydra)

    def apply(self, override: Override, cfg: DictConfig) -> None:
        """Set one value in a config that is already composed."""
        OmegaConf.set_struct(cfg, True)
        try:
            self.loader._apply_overrides_to_config([override], cfg)
        except (HydraException, OmegaConfBaseException) as error:
            raise InputError(f"There is no option {override.key_or_group}.") from error

    def newer_defaults(self, composition: Composition, overrides: Sequence[str]) -> dict[str, Any]:
        """Cached, since most jobs of a sweep read the same files."""
        if (
            files := f"{composition.hydra.runtime.choices}{composition.choices}"
        ) not in self._newer:
            lines = [self._checked(override) for override in self.parse(overrides)]
            self._newer[files] = newer_defaults(self.loader, lines)
        return self._newer[files]


def compose(overrides: Sequence[str] = ()) -> DictConfig:
    """Return the config of one run."""
    return Composer().compose(overrides).cfg


def _check_config_dir(folder: Path) -> None:
    for file in sorted(folder.rglob("*.yaml")):
        if (CONF / file.relative_to(folder)).exists():
            warnings.warn(
                f"{file} is ignored, because a built-in option has its name. Rename it.",
                stacklevel=3,
            )
