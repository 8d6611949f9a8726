"""The curves of a run: loss.csv for the training loss, and validation.csv for all the others."""

import csv
import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only

from riskdiff.files import atomic

LOSS = "train/loss"
HEADERS = {"loss.csv": ("step", "loss"), "validation.csv": ("step", "name", "value")}


def read_losses(folder: Path) -> dict[int, float]:
    """Return the loss by step."""
    return {int(step): float(loss) for step, loss in _read(folder / "loss.csv")}


def replay(folder: Path, logger: Logger) -> None:
    """Log the curves so far."""
    points = [(step, LOSS, loss) for step, loss in read_losses(folder).items()]
    points += [(int(at), name, float(y)) for at, name, y in _read(folder / "validation.csv")]
    for step, name, value in sorted(points):
        logger.log_metrics({name: value}, step - 1)


class LossLogger(Logger):
    """Appends lines. A resumed run replaces those that were written after its checkpoint."""

    name = "loss"
    version = None

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self.started: set[str] = set()

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        if step is None:
            return
        if LOSS in metrics:
            self._append("loss.csv", step + 1, [(metrics[LOSS],)])
        if others := [item for item in metrics.items() if item[0] not in (LOSS, "epoch")]:
            self._append("validation.csv", step + 1, others)

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """The run folder has config.yaml for these."""

    def _append(self, name: str, done: int, rows: Iterable[tuple[Any, ...]]) -> None:
        path = self.folder / name
        if name not in self.started:
            kept = [row for row in _read(path) if int(row[0]) < done]
            with atomic(path) as temporary:
                temporary.write_text(_lines([HEADERS[name], *kept]), encoding="utf-8")
            self.started.add(name)
        with path.open("a", encoding="utf-8") as file:
            file.write(_lines((done, *row) for row in rows))


def _read(path: Path) -> list[list[str]]:
    """Leave out a last line that a kill cut short."""
    lines = path.read_text(encoding="utf-8").split("\n")[1:-1] if path.exists() else []
    return list(csv.reader(lines))


def _lines(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
