"""Builds and trains the pieces that a config names: the one path behind `train` and `fit`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hydra.utils import instantiate
from omegaconf import DictConfig

from riskdiff.errors import InputError
from riskdiff.runs.config.mistakes import explained

if TYPE_CHECKING:
    from lightning.pytorch.loggers import Logger

    from riskdiff.data.base import RiskData
    from riskdiff.diffusion.samplers import Sampler
    from riskdiff.methods.base import Method


class Pieces(NamedTuple):
    data: "RiskData"
    method: "Method"
    sampler: "Sampler"


def make(node: DictConfig, **arguments: Any) -> Any:
    """Instantiate a `_target_` node with further arguments."""
    with explained():
        # Partial, or OmegaConf would turn the arguments into configs and interpolate their text.
        target = instantiate(node, _partial_=True, _convert_="all")
    try:
        return target(**arguments)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"The options of {node._target_} cannot be used: {error}") from error


def build(cfg: DictConfig, rejoin: bool = False, **data_arguments: Any) -> Pieces:
    """Load the data and make an untrained method for it. `data_arguments` go to the datamodule."""
    from riskdiff.seeds import seeded

    sampler = make(cfg.sampler)
    with seeded(cfg.seed, "data"):
        data = make(cfg.data, **data_arguments)
        data.rejoin = rejoin
        layout = data.splits.codec.layout
    with seeded(cfg.seed, "init"):
        method = make(cfg.method, layout=layout)
    return Pieces(data, method, sampler)


def train(
    cfg: DictConfig, pieces: Pieces, folder: Path | None = None, loggers: Sequence["Logger"] = ()
) -> None:
    """Train `pieces.method` in place.

    With a `folder`, keep the loss curve and a checkpoint there, and resume from that checkpoint.
    """
    from riskdiff.runs.training.fit import fit
    from riskdiff.runs.training.trainer import find_checkpoint, make_trainer, tamed_lightning

    data, method, sampler = pieces
    with explained():
        options = instantiate(cfg.trainer, _convert_="all")
    steps = options.pop("max_steps") or method.default_steps(data.splits.train.rows)
    method.accelerate(options.pop("compile"))
    checkpoint = find_checkpoint(folder) if folder else None
    with tamed_lightning():
        trainer = partial(make_trainer, folder=folder, loggers=loggers, **options)
        fit(method, data, sampler, trainer, steps=steps, seed=cfg.seed, checkpoint=checkpoint)
