"""One Weights & Biases run for one run folder."""

import logging
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lightning.pytorch.loggers import Logger, WandbLogger
from omegaconf import DictConfig

from riskdiff.errors import InputError
from riskdiff.files import read_json
from riskdiff.runs.config import make
from riskdiff.runs.training.losses import replay

if TYPE_CHECKING:
    from wandb import Run

log = logging.getLogger(__name__)

STEP = "trainer/global_step"
PRIVATE = "private"
TWIN = "twin"
ANONYMOUS: dict[str, Any] = {
    "host": PRIVATE,
    "username": PRIVATE,
    "program": PRIVATE,
    "save_code": False,
    "disable_code": True,
    "disable_git": True,
    "x_disable_meta": True,
    "x_disable_machine_info": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}


@contextmanager
def wandb_run(folder: Path, *, private: bool, **options: Any) -> Iterator[list[Logger]]:
    """Yield loggers for the Trainer, then log the results that the block left in `folder`.

    `options` go to `wandb.init`. Of `private` data, only numbers and the config are logged: not
    its paths, and nothing about the machine or the command.
    """
    import wandb

    # The console is not captured, since a message may quote a row.
    settings = wandb.Settings(console="off", silent=True, **(ANONYMOUS if private else {}))
    if private:
        options["config"] = _without_paths(options.get("config"))
    run = _start(dir=folder, settings=settings, **options)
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


@contextmanager
def lightning_logger(
    folder: Path, node: DictConfig, config: dict[str, Any]
) -> Iterator[list[Logger]]:
    """The same for any of Lightning's loggers. A `save_dir` that is null becomes `folder`."""
    here = {"save_dir": str(folder)} if node.get("save_dir", "") is None else {}
    try:
        logger = make(node, **here)
    except ModuleNotFoundError as error:
        extra = "Install riskdiff[tensorboard]." if "TensorBoard" in node._target_ else str(error)
        raise InputError(f"{node._target_} lacks a package. {extra}") from error
    if (folder / "model").exists() and not Path(str(logger.log_dir)).exists():
        replay(folder, logger)  # it was trained without this logger
    yield [logger]
    metrics = _results(folder)
    logger.log_hyperparams(config)
    logger.log_metrics(metrics, max(int(metrics.get("steps", 0)) - 1, 0))
    logger.finalize("success")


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


def _without_paths(node: Any, key: str = "") -> Any:
    if isinstance(node, dict):
        return {name: _without_paths(child, str(name)) for name, child in node.items()}
    if isinstance(node, list):
        return [_without_paths(child, key) for child in node]
    if isinstance(node, str) and not key.endswith("_name"):
        named = re.search(r"path|root|file|folder|dir|schema|statics", key)
        return PRIVATE if named or re.search(r"[/\\]", node) or os.path.isfile(node) else node  # noqa: PTH113
    return node


def _results(folder: Path) -> dict[str, float]:
    """A run that proved to be a twin has none."""
    return read_json(path) if (path := folder / "metrics.json").exists() else {}


def _log_results(run: "Run", folder: Path, private: bool) -> None:
    import wandb

    if not (folder / "metrics.json").exists():
        run.tags = (*(run.tags or ()), TWIN)
        return
    run.log(_results(folder))
    if private:
        log.info("The data is private, so the figures and the model stay out of W&B.")
        return
    figures = sorted((folder / "figures").glob("*.png"))
    run.log({f"figures/{path.stem}": wandb.Image(str(path)) for path in figures})
    model = wandb.Artifact(re.sub(r"[^\w.-]", "_", str(run.name), flags=re.ASCII), type="model")
    model.add_dir(str(folder / "model"))
    run.log_artifact(model)
