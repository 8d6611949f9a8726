"""One run: its config, its folder, and its record there."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from omegaconf import DictConfig, OmegaConf

from riskdiff.evaluation.record import FORMAT, RECORD, read_record, samples_file
from riskdiff.files import atomic, read_json
from riskdiff.runs.config import Composer
from riskdiff.runs.config.mistakes import explained, key_of
from riskdiff.runs.config.released import as_released, undamaged_series
from riskdiff.runs.sweep.identity import SCORING, Identity, identify, inputs_hash

RESULTS = ("metrics.json", "model")

Status = Literal["running", "done", "failed", "not_applicable", "twin"]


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
    identity: Identity
    folder: Path = Path()
    donor: Path | None = None
    """A run with the same training, whose model it takes."""
    again: bool = False
    """Whether it samples and scores even if it has those results."""

    @classmethod
    def compose(cls, composer: Composer, overrides: Sequence[str], swept: Sequence[str]) -> Self:
        composition = composer.compose(overrides)
        cfg, choices = composition.cfg, composition.choices
        with explained():
            config: Any = OmegaConf.to_container(cfg, resolve=True, throw_on_missing=True)
            settings = as_released(cfg, composer.newer_defaults(composition, overrides))
        identity = identify(*undamaged_series(settings, choices), composer.code_dirs)
        return cls(cfg, config, choices, overrides, swept, composer.code_dirs, identity)

    def at(self, folder: Path) -> Self:
        return replace(self, folder=folder.absolute())

    def placed(self, folder_of: Callable[[str], Path]) -> Self:
        """Put it in the folder of its name, or of the name that the first release gave it."""
        old = replace(self, identity=self.identity._replace(hash=self.identity.released))
        old, training = old.at(folder_of(old.name)), self.identity.training
        if self.hash != old.hash and (record := old.record()):
            if "training" not in record:  # from here on, an edit to the package is noticed
                write_json(old.folder / RECORD, record | {"training": training})
            if record.get("training", training) == training:
                return old
        return self.at(folder_of(self.name))

    @property
    def hash(self) -> str:
        return self.identity.hash

    @property
    def name(self) -> str:
        return run_name(self.choices, self.config["seed"], self.hash)

    @property
    def label(self) -> str:
        """What tells it from the other jobs of its sweep."""
        varied = [line for line in self.overrides if key_of(line) in self.swept]
        # The runs that are scored again may come from several sweeps.
        return self.folder.name if self.again else " ".join(varied) or self.name

    @property
    def scoring(self) -> dict[str, Any]:
        return json.loads(json.dumps({key: self.config.get(key) or None for key in SCORING}))

    @property
    def loggers(self) -> list[str]:
        named = {k: v for k, v in self.config["logger"].items() if isinstance(v, dict)}
        return [name for name, options in named.items() if name == "wandb" or "_target_" in options]

    def record(self) -> dict[str, Any]:
        """Return its run.json, or nothing if the folder holds none or another run's."""
        record = read_record(self.folder)
        return record if record.get("hash") == self.hash else {}

    def has_results(self) -> bool:
        """`riskdiff evaluate` may have left the results of another scoring in its folder."""
        record = self.record()
        ours = record.get("scoring", self.scoring) == self.scoring and not record.get("message")
        return ours and self._holds_results(record)

    def unlogged(self) -> list[str]:
        record = self.record()
        logged = [*record.get("logged", ()), *["wandb"] * bool(record.get("wandb"))]
        return [name for name in self.loggers if name not in logged]

    def finished(self) -> bool:
        """Whether running it again has nothing to add."""
        status = self.record().get("status")
        if status == "twin":
            return read_record(self.original()).get("status") in ("done", "not_applicable")
        return status == "not_applicable" or (self.has_results() and not self.unlogged())

    def outcome(self) -> str:
        record = self.record()
        if record.get("status") == "done" and not self.has_results():
            return "failed" if record.get("message") else "trained"
        return record.get("status", "not started").replace("_", " ")

    def write(self, status: Status, message: str = "", **facts: Any) -> None:
        """Write config.yaml and run.json, keeping the facts of earlier attempts."""
        record = self.record()
        if status != "done" and self._holds_results(record):
            # Until new results replace them, the folder's own stand, and so does their record.
            write_json(self.folder / RECORD, record | facts | {"message": message})
            return
        record = {"inputs": inputs_hash(self.config)} | record | facts
        if status != "twin":
            record.pop("same_as", None)
        record |= {
            "format": FORMAT,
            "status": status,
            "message": message,
            "choices": self.choices,
            "seed": self.config["seed"],
            "overrides": list(self.overrides),
            "swept": sorted({*self.swept, *record.get("swept", ())}),
            "config_dir": str(self.code_dirs[0]) if self.code_dirs else None,
            "hash": self.hash,
            "training": self.identity.training,
            "scoring": self.scoring,
        }
        write_json(self.folder / RECORD, record)
        with atomic(self.folder / "config.yaml") as path:
            path.write_text(self.as_yaml(), encoding="utf-8")

    def as_yaml(self) -> str:
        return yaml.safe_dump(self.config, sort_keys=False, allow_unicode=True)

    def metrics(self) -> dict[str, float]:
        return read_json(self.folder / "metrics.json")

    def original(self) -> Path:
        """The folder that has its result, which for a twin is another run's."""
        record = self.record()
        return (
            self.folder.with_name(record["same_as"])
            if record.get("status") == "twin"
            else self.folder
        )

    def result(self) -> dict[str, float]:
        """Its metrics or, for a twin, those of its original. Nothing until they exist."""
        path = self.original() / "metrics.json"
        is_twin = path.parent != self.folder
        return read_json(path) if (path.exists() if is_twin else self.has_results()) else {}

    def _holds_results(self, record: dict[str, Any]) -> bool:
        done = record.get("status") == "done"
        results = samples_file(self.folder), *(self.folder / name for name in RESULTS)
        return done and all(path.exists() for path in results)


def run_name(choices: dict[str, str | None], seed: int, digest: str) -> str:
    names = [str(choices[group]).replace("/", "_") for group in ("data", "method", "sde")]
    return "-".join([*names, f"seed{seed}", digest[:10]])


def read_config(folder: Path) -> dict[str, Any]:
    with explained():
        return yaml.safe_load((folder / "config.yaml").read_bytes())


def write_json(path: Path, content: dict[str, Any]) -> None:
    with atomic(path) as temporary:
        temporary.write_text(json.dumps(content, indent=2) + "\n")
