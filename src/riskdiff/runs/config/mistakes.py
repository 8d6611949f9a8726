"""Short messages for mistakes in a config, with the valid choices."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import yaml
from hydra.core.config_loader import ConfigLoader
from hydra.errors import (
    HydraException,
    InstantiationException,
    MissingConfigException,
    OverrideParseException,
)
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigAttributeError, MissingMandatoryValue, OmegaConfBaseException

from riskdiff.errors import InputError, RiskdiffError

CHOICES = {
    "compile": ("default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs"),
    # The weights stay in 32 bits, as sampling and saved models need.
    "precision": ("32-true", "32", "bf16-mixed", "bf16", "16-mixed", "16"),
}
EXTRAS = {"submitit_slurm": "slurm", "submitit_local": "slurm", "ray": "ray"}
"""The extra that brings each launcher."""


@contextmanager
def explained(loader: ConfigLoader | None = None, overrides: Sequence[str] = ()) -> Iterator[None]:
    """Turn what Hydra, OmegaConf and YAML raise into an `InputError`."""
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        cause = error.__cause__
        if isinstance(cause, RiskdiffError):
            raise cause from None
        raise InputError(_explain(error, loader, overrides)) from error


def check_values(cfg: DictConfig) -> None:
    """Refuse values that would otherwise fail only after the data is loaded, or after training."""
    for key, least in [
        ("seed", 0),
        ("samples", 20),
        ("data.batch_size", 1),
        ("trainer.max_steps", 1),
        ("trainer.devices", 1),
        ("trainer.num_nodes", 1),
        ("trainer.log_every_n_steps", 1),
    ]:
        value = OmegaConf.select(cfg, key, default=least)
        if value is not None or key not in ("trainer.max_steps", "data.batch_size"):
            check_count(key, value, least)
    for key, valid in CHOICES.items():
        if (value := cfg.trainer.get(key)) is not None and str(value) not in valid:
            raise InputError(f"There is no trainer.{key}={value}. {_suggest(str(value), valid)}")


def check_numbers(cfg: DictConfig, loader: ConfigLoader, overrides: Sequence[str]) -> None:
    """Refuse text where the default is a number."""
    typed = {key: OmegaConf.select(cfg, key) for key in map(key_of, overrides) if "." in key}
    typed.pop("data.variables", None)  # it takes names too, and says how
    if text := {key: value for key, value in typed.items() if isinstance(value, str)}:
        defaults = _defaults(loader, overrides)
        for key, value in text.items():
            if type(OmegaConf.select(defaults, key)) in (int, float):
                raise InputError(f"{key} must be a number, not {value!r}.")


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def check_count(key: str, value: object, least: int) -> None:
    if type(value) is not int or value < least:
        raise InputError(f"{key} must be a whole number of at least {least}, not {value!r}.")


def _explain(error: Exception, loader: ConfigLoader | None, overrides: Sequence[str]) -> str:
    cause = error.__cause__
    if isinstance(error, OverrideParseException):
        return (
            f"Cannot read the override {error.override!r}. Write KEY=VALUE, and quote a value "
            """that has brackets, commas or accents twice, as in "data.path='a (1).csv'"."""
        )
    if isinstance(error, MissingConfigException) and error.options:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        if group == "hydra/launcher" and (extra := EXTRAS.get(option)):
            return f"{group}={option} needs another package. Install riskdiff[{extra}]."
        return f"There is no {group}={option}. {_suggest(option, error.options)}"
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key} has no default. Give it as {error.full_key}=VALUE."
    if isinstance(error, InstantiationException) and cause is not None:
        return f"{_first_line(error).rstrip(':')}: {_first_line(cause)}"
    if isinstance(cause, ConfigAttributeError) and loader is not None:
        return _unknown_key(str(cause.full_key), loader, overrides)
    if isinstance(error, yaml.YAMLError):
        return f"A config file is not valid YAML: {error}"
    if isinstance(error, OmegaConfBaseException):
        return f"{error.full_key}: {_first_line(error)}"
    return str(error).partition("\nConfig search path")[0].strip() or _first_line(cause or error)


def _defaults(loader: ConfigLoader, overrides: Sequence[str]) -> DictConfig:
    """Compose the chosen options alone, without the values set in them."""
    options = [line.lstrip("+") for line in overrides if loader.get_group_options(key_of(line))]
    return loader.load_configuration("config", options, RunMode.RUN)


def _unknown_key(key: str, loader: ConfigLoader, overrides: Sequence[str]) -> str:
    cfg = _defaults(loader, overrides)
    parent, _, name = key.rpartition(".")
    for path in _paths(OmegaConf.to_container(cfg)):
        if path.endswith(f".{name}") and not path.startswith("hydra."):
            return f"There is no option {key}. Did you mean {path}?"
    node = OmegaConf.select(cfg, parent)
    known = [str(child) for child in node] if isinstance(node, DictConfig) else []
    known = [child for child in known if not child.startswith("_")]
    if not parent:
        known.append("experiment")
    more = f" To pass another, write +{key}=VALUE." if parent in ("trainer", "logger.wandb") else ""
    return f"There is no option {key}. {_suggest(name, known)}".strip() + more


def _paths(node: object, prefix: str = "") -> Iterator[str]:
    for key, child in node.items() if isinstance(node, dict) else ():
        yield f"{prefix}{key}"
        yield from _paths(child, f"{prefix}{key}.")


def _suggest(typed: str, valid: Iterable[str]) -> str:
    valid = sorted(valid)
    guess = "".join(
        f"Did you mean {close}? " for close in difflib.get_close_matches(typed, valid, 1)
    )
    return f"{guess}Choose from: {', '.join(valid)}." if valid else ""


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0]
