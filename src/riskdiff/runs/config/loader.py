"""Hydra's loader, with a memory. Its own parses and merges some thirty files for every job."""

import pickle
from collections.abc import Callable, Hashable
from contextlib import suppress
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any, Self

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import ConfigRepository
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.default_element import ResultDefault
from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig

_PICKLES: dict[Hashable, bytes] = {}


def remembered(key: Hashable, make: Callable[[], Any]) -> Any:
    """Return a copy that the caller may change. Unpickling a config is faster than `deepcopy`."""
    if key in _PICKLES:
        return pickle.loads(_PICKLES[key])
    made = make()
    with suppress(pickle.PicklingError):  # Hydra imports a launcher's schema anew in each job.
        _PICKLES[key] = pickle.dumps(made)
    return made


class Loader(ConfigLoaderImpl):
    """It goes by the files' content, so an edit counts at once."""

    def __init__(self, search_path: ConfigSearchPath) -> None:
        super().__init__(search_path)
        self.repository = _Repository(search_path)

    def _compose_config_from_defaults_list(
        self, defaults: list[ResultDefault], repo: Any
    ) -> DictConfig:
        parts = [(each.package, repo.load_config(each.config_path).config) for each in defaults]
        merge = partial(super()._compose_config_from_defaults_list, defaults, repo)
        return remembered(repr(parts), merge)


class _Repository(ConfigRepository):
    def __deepcopy__(self, _: object) -> Self:
        """Hydra copies it, with all of the ConfigStore, only to give the copy other sources."""
        return copy(self)

    def load_config(self, config_path: str) -> ConfigResult | None:
        source = self._find_object_source(config_path, ObjectType.CONFIG)
        load = partial(super().load_config, config_path)
        if source and source.scheme() == "file":
            file = Path(source.path, source._normalize_file_name(config_path))
            return remembered((source.path, config_path, file.read_bytes()), load)
        return remembered(config_path, load) if source and source.provider == "hydra" else load()
