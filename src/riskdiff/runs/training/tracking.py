"""One Weights & Biases run for one run folder."""

import json
import logging
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lightning.pytorch.loggers import Logger, WandbLogger

from riskdiff.errors import InputError
from riskdiff.runs.training.losses import replay

if TYPE_CHECKING:
    from wandb import Run

log = logging.getLogger(__name__)

STEP = "trainer/global_step"


@contextmanager
def wandb_run(folder: Path, *, private: bool, **options: Any) -> Iterator[list[Logger]]:
    """Yield loggers for the Trainer, then log the results that the block left in `folder`.

    `options` go to `wandb.init`. Of `private` data, only the config and numbers are logged.
    """
    import wandb

    # The console is not captured, since a message may quote a row.
    run = _start(dir=folder, settings=wandb.Settings(console="off", silent=True), **options)
    if run.offline:
        latest = shlex.quote(str(folder / "wandb" / "latest-run"))
        log.info("W&B is recording offline. To upload, run: wandb login && wandb sync %s", latest)
    elif run.url:
        log.info("W&B run: %s", run.url)
    exit_code = 1
    try:
        run.define_metric("*", step_metric=STEP)
        logger = WandbLogger(experiment=run)
        if not run.resumed:
            # Only a server can append to a run, so anywhere else the curves so far are logged anew.
            replay(folder, logger)
        yield [logger]
        _log_results(run, folder, private)
        exit_code = 0
    finally:
        run.finish(exit_code)
        wandb.teardown()


def why_offline() -> str | None:
    """Say what keeps this process from a W&B server, without ever prompting."""
    import wandb

    try:
        return None if wandb.login(prompt=False) else "You are not logged in to W&B."
    except wandb.Error as error:
        return f"The W&B server cannot be used: {error}"


def _start(**options: Any) -> "Run":
    import wandb

    try:
        if os.environ.get("WANDB_MODE") in ("offline", "disabled"):
            return wandb.init(**options)
        try:
            if (reason := why_offline()) is None:
                return wandb.init(resume="allow", **options)
        except wandb.errors.CommError as error:
            reason = f"The W&B server cannot be used: {error}"
        log.info("%s", reason)
        options["mode"] = "offline"
        return wandb.init(**options)
    except (wandb.errors.UsageError, TypeError, ValueError) as error:
        raise InputError(f"The logger.wandb options cannot be used: {error}") from error


def _log_results(run: "Run", folder: Path, private: bool) -> None:
    import wandb

    run.log(json.loads((folder / "metrics.json").read_bytes()))
    if private:
        log.info("The data is private, so the figures and the model stay out of W&B.")
        return
    figures = sorted((folder / "figures").glob("*.png"))
    run.log({f"figures/{path.stem}": wandb.Image(str(path)) for path in figures})
    model = wandb.Artifact(re.sub(r"[^\w.-]", "_", str(run.name), flags=re.ASCII), type="model")
    model.add_dir(str(folder / "model"))
    run.log_artifact(model)
