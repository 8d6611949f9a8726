"""A config as the first release would have spelt it, so that its runs keep their hashes."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from riskdiff.evaluation.record import NEWER_GROUPS
from riskdiff.moved import released

_NOISE = "share level spread growth risk_factor noise"
_BENCHMARK = "corruption batch_size seed private"
_SERIES = "hours step variables min_share validation reference exact_readings private batch_size"
RELEASED_KEYS = {
    "config": "seed samples",
    "backbone/mlp backbone/temporal": "width depth",
    "backbone/transformer": "width depth heads",
    "clinical/series": f"{_SERIES} seed corruption",
    "corruption/all corruption/cauchy corruption/cells corruption/rows": _NOISE,
    "corruption/missing corruption/missing30 corruption/none": "share noise",
    "corruption/uneven": "scale positive_share share risk_factor noise",
    "data/abalone data/mushroom data/telemonitoring": f"root file url sha256 {_BENCHMARK}",
    "data/breast_cancer": _BENCHMARK,
    "data/events": "path decimal header_line variables validation",
    "data/mimic3 data/mimic4": "root path private demo.folder demo.url demo.tables",
    "data/mixture": f"rows {_BENCHMARK}",
    "data/physionet2012": "root private file url sha256",
    "data/table": "path schema decimal header_line validation reference private batch_size seed",
    "data/wards": "root file",
    "method/standard": "sde noise backbone optim._target_ optim.lr optim.ema forced_probability",
    "method/clean_only method/risk_sensitive": "",
    "method/posterior": "mixtures components factors mixture_steps guess_weight evidence_share",
    "method/risk_conditional method/risk_regressor method/risk_variable": "scales",
    "method/xd": "sde noise max_components iterations",
    "noise/cauchy noise/gaussian noise/laplace": "",
    "noise/student_t": "df",
    "sampler/euler_maruyama sampler/multistep sampler/ode": "steps",
    "sde/ve": "sigma_min sigma_max",
    "sde/vp": "beta_min beta_max",
    "trainer/default trainer/fast": "max_steps accelerator devices strategy precision "
    "log_every_n_steps enable_progress_bar compile",
}
"""The keys that these files of conf/ had. It never changes: any other key in them is newer.

Series gained `corruption` later. It counts, so that no run that ignored it passes for one with it.
"""

_NONE = {"_target_": "riskdiff.data.corruption.Missing", "share": 0.0, "noise": None}
_DEFAULT = "<a newer key at its default>"


def newer_defaults(loader: ConfigLoaderImpl, overrides: Sequence[str]) -> dict[str, Any]:
    """Return the default of each key that the release's files have gained, by its dotted path."""
    defaults, old = OmegaConf.create({}), set()
    for file in loader.compute_defaults_list("config", list(overrides), RunMode.RUN).defaults:
        name, package = str(file.config_path), f"{file.package}." if file.package else ""
        if NEWER_GROUPS.get(str(file.package)) == name.partition("/")[2]:
            defaults[str(file.package)] = _content(loader, name)
        for names, keys in RELEASED_KEYS.items():
            if name in names.split():
                old |= {package + key for key in ("_target_", "_partial_", *keys.split())}
                for key, value in _content(loader, name).items():
                    OmegaConf.update(defaults, package + key, value)
    return dict(_newer(_raw(defaults), old))


def as_released(cfg: DictConfig, newer: dict[str, Any]) -> dict[str, Any]:
    """Resolve `cfg`, without the `newer` keys that have their defaults, and with old paths."""
    raw, marked = _raw(cfg), deepcopy(cfg)
    for path, default in newer.items():
        node = raw
        for key in path.split("."):
            node = node.get(key, _DEFAULT) if isinstance(node, dict) else _DEFAULT
        if node == default:
            # Marked and not removed, so that it also vanishes wherever it is interpolated.
            OmegaConf.update(marked, path, _DEFAULT, merge=False)
    return _respelt(OmegaConf.to_container(marked, resolve=True))


def undamaged_series(
    settings: dict[str, Any], choices: dict[str, str | None]
) -> tuple[dict[str, Any], dict[str, str | None]]:
    """Series once ignored the default corruption, so that is how a run with none was spelt."""
    data = settings["data"]
    if choices["corruption"] != "none" or "hours" not in data or data.get("corruption") != _NONE:
        return settings, choices
    data = {key: value for key, value in data.items() if key != "corruption"}
    ignored = {"data": data, "corruption": _NONE | {"share": 0.05}}
    return settings | ignored, choices | {"corruption": "missing"}


def _content(loader: ConfigLoaderImpl, name: str) -> dict[str, Any]:
    loaded: Any = loader.repository.load_config(name)
    return _raw(loaded.config)


def _raw(cfg: Any) -> Any:
    return OmegaConf.to_container(cfg)


def _newer(node: dict[str, Any], old: set[str], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in node.items():
        path = prefix + key
        if any(other.startswith(f"{path}.") for other in old):
            yield from _newer(value, old, f"{path}.")
        elif path not in old:
            yield path, value


def _respelt(node: Any) -> Any:
    if isinstance(node, dict):
        kept = {key: value for key, value in node.items() if value != _DEFAULT}
        return {k: released(v) if k == "_target_" else _respelt(v) for k, v in kept.items()}
    return [_respelt(child) for child in node] if isinstance(node, list) else node
