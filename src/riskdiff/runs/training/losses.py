"""The loss curve, as loss.csv in the run folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only

from riskdiff.files import atomic

LOSS = "train/loss"


def read_losses(folder: Path) -> dict[int, float]:
    """Return the loss by step, without a last line that a kill cut short."""
    path = folder / "loss.csv"
    lines = path.read_text().split("\n")[1:-1] if path.exists() else []
    return {int(step): float(loss) for step, loss in (line.split(",") for line in lines)}


class LossLogger(Logger):
    """Appends `step,loss` lines. A resumed run replaces the lines written after its checkpoint."""

    name = "loss"
    version = None

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self.started = False

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        if LOSS not in metrics or step is None:
            return
        path, done = self.folder / "loss.csv", step + 1
        if not self.started:
            kept = [f"{at},{loss}\n" for at, loss in read_losses(self.folder).items() if at < done]
            with atomic(path) as temporary:
                temporary.write_text("".join(["step,loss\n", *kept]))
            self.started = True
        with path.open("a") as file:
            file.write(f"{done},{metrics[LOSS]}\n")

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """The run folder has config.yaml for these."""
