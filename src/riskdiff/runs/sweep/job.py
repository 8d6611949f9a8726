"""One run: what identifies it, and its record in the run folder."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from omegaconf import DictConfig, OmegaConf

from riskdiff.errors import InputError
from riskdiff.files import RUN_FORMAT, atomic, read_json
from riskdiff.runs.config import Composer
from riskdiff.runs.config.mistakes import explained, key_of
from riskdiff.runs.config.released import NEWER_GROUPS, as_released
from riskdiff.runs.sweep.inputs import fingerprints

RECORD = "run.json"
RESULTS = ("metrics.json", "samples.csv", "model")

Status = Literal["running", "done", "failed", "not_applicable"]


@dataclass(frozen=True)
class Job:
    cfg: DictConfig
    config: dict[str, Any]
    """`cfg` with its interpolations resolved."""
    choices: dict[str, str | None]
    overrides: Sequence[str]
    swept: Sequence[str]
    """The keys that its sweep varies."""
    code_dirs: Sequence[Path]
    """Where a user's own modules are."""
    hash: str
    """Of all that decides the result: equal hashes are the same run, however they were typed."""
    folder: Path = Path()

    @classmethod
    def compose(cls, composer: Composer, overrides: Sequence[str], swept: Sequence[str]) -> Self:
        composition = composer.compose(overrides)
        cfg, choices = composition.cfg, composition.choices
        with explained():
            config: Any = OmegaConf.to_container(cfg, resolve=True, throw_on_missing=True)
            settings = as_released(cfg, composer.newer_defaults(composition, overrides))
        identity = [
            _without(choices, "experiment", "logger", *NEWER_GROUPS),
            _without(settings, "logger", "objective", "trainer"),
            _without(settings["trainer"], "enable_progress_bar"),
            fingerprints(config, composer.code_dirs),
        ]
        digest = hashlib.sha256(yaml.safe_dump(identity).encode()).hexdigest()
        return cls(cfg, config, choices, overrides, swept, composer.code_dirs, digest)

    def at(self, folder: Path) -> Self:
        return replace(self, folder=folder.absolute())

    @property
    def name(self) -> str:
        return run_name(self.choices, self.config["seed"], self.hash)

    @property
    def label(self) -> str:
        """What tells it from the other jobs of its sweep."""
        varied = [line for line in self.overrides if key_of(line) in self.swept]
        return " ".join(varied) or self.name

    def record(self) -> dict[str, Any]:
        """Return its run.json, or nothing if the folder holds none or another run's."""
        record = read_record(self.folder)
        return record if record.get("hash") == self.hash else {}

    def has_results(self) -> bool:
        done = self.record().get("status") == "done"
        return done and all((self.folder / name).exists() for name in RESULTS)

    def finished(self) -> bool:
        """Whether running it again has nothing to add."""
        record = self.record()
        unlogged = self.config["logger"].get("wandb") and not record.get("wandb")
        return record.get("status") == "not_applicable" or (self.has_results() and not unlogged)

    def write(self, status: Status, message: str = "", **facts: Any) -> None:
        """Write config.yaml and run.json, keeping the facts of earlier attempts."""
        record = self.record() | facts
        record |= {
            "format": RUN_FORMAT,
            "status": status,
            "message": message,
            "choices": self.choices,
            "seed": self.config["seed"],
            "overrides": list(self.overrides),
            "swept": sorted({*self.swept, *record.get("swept", ())}),
            "hash": self.hash,
        }
        write_json(self.folder / RECORD, record)
        with atomic(self.folder / "config.yaml") as path:
            path.write_text(self.as_yaml(), encoding="utf-8")

    def as_yaml(self) -> str:
        return yaml.safe_dump(self.config, sort_keys=False, allow_unicode=True)

    def metrics(self) -> dict[str, float]:
        return read_json(self.folder / "metrics.json")


def run_name(choices: dict[str, str | None], seed: int, digest: str) -> str:
    names = [str(choices[group]).replace("/", "_") for group in ("data", "method", "sde")]
    return "-".join([*names, f"seed{seed}", digest[:10]])


def read_record(folder: Path) -> dict[str, Any]:
    path = folder / RECORD
    if not path.is_file():
        return {}
    try:
        record = json.loads(path.read_bytes())
        version = record["format"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is damaged, or is not riskdiff's. Move its folder away, or choose another."
        ) from error
    if version != RUN_FORMAT:
        raise InputError(f"{path} has format {version}, not {RUN_FORMAT}. Upgrade riskdiff.")
    return record


def write_json(path: Path, content: dict[str, Any]) -> None:
    with atomic(path) as temporary:
        temporary.write_text(json.dumps(content, indent=2) + "\n")


def _without(mapping: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if key not in keys}
