"""Builds and trains the pieces that a config names: the one path behind `train` and `fit`."""

from collections.abc import Sequence
from functools import partial
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hydra.utils import instantiate
from omegaconf import DictConfig

from riskdiff.config.mistakes import explained
from riskdiff.errors import InputError

if TYPE_CHECKING:
    from lightning.pytorch.loggers import Logger

    from riskdiff.data.base import RiskData
    from riskdiff.methods.base import Method
    from riskdiff.samplers import Sampler


class Pieces(NamedTuple):
    data: "RiskData"
    method: "Method"
    sampler: "Sampler"


def build(cfg: DictConfig, **data_arguments: Any) -> Pieces:
    """Load the data and make an untrained method for it. `data_arguments` go to the datamodule."""
    from riskdiff.seeds import seeded

    with explained():
        sampler = instantiate(cfg.sampler)
        # Partial, so that OmegaConf never sees the caller's objects or interpolates their text.
        make_data = instantiate(cfg.data, _partial_=True, _convert_="all")
    try:
        signature(make_data).bind(**data_arguments)
    except (TypeError, ValueError) as error:
        raise InputError(f"The data options do not fit {cfg.data._target_}: {error}") from error
    with seeded(cfg.seed, "data"):
        data = make_data(**data_arguments)
        layout = data.splits.codec.layout
    with explained(), seeded(cfg.seed, "init"):
        method = instantiate(cfg.method, layout=layout)
    return Pieces(data, method, sampler)


def train(
    cfg: DictConfig, pieces: Pieces, folder: Path | None = None, loggers: Sequence["Logger"] = ()
) -> None:
    """Train `pieces.method` in place.

    With a `folder`, keep the loss curve and a checkpoint there, and resume from that checkpoint.
    """
    from riskdiff.training.fit import default_steps, fit
    from riskdiff.training.trainer import CHECKPOINT, make_trainer, quiet_lightning

    data, method, sampler = pieces
    with explained():
        options = instantiate(cfg.trainer, _convert_="all")
    steps = options.pop("max_steps") or default_steps(method, data.splits.train.rows)
    checkpoint = folder / CHECKPOINT if folder and (folder / CHECKPOINT).exists() else None
    with quiet_lightning():
        trainer = partial(make_trainer, folder=folder, loggers=loggers, **options)
        fit(method, data, sampler, trainer, steps=steps, seed=cfg.seed, checkpoint=checkpoint)
