"""Builds and trains the pieces that a config names: the one path behind `train` and `fit`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

from hydra.utils import instantiate
from omegaconf import DictConfig

from riskdiff.errors import InputError
from riskdiff.evaluation.catalogue import METRICS
from riskdiff.progress import hidden
from riskdiff.runs.config.mistakes import explained

if TYPE_CHECKING:
    from lightning.pytorch.loggers import Logger

    from riskdiff.data.datamodule import RiskData
    from riskdiff.diffusion.samplers import Sampler
    from riskdiff.methods.method import Method
    from riskdiff.observation.batch import Layout

ENDLESS = 10**7
"""More steps than `trainer.cpu_seconds` will pay for."""


class Pieces(NamedTuple):
    data: "RiskData"
    method: "Method"
    sampler: "Sampler"


def make(node: DictConfig, **arguments: Any) -> Any:
    """Instantiate a `_target_` node with further arguments."""
    # Partial, or OmegaConf would turn the arguments into configs and interpolate their text.
    target = _partial(node)
    try:
        return target(**arguments)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"The options of {node._target_} cannot be used: {error}") from error


def make_each(cfg: DictConfig, group: str) -> dict[str, Any]:
    """Instantiate the named nodes of `callbacks` or `metrics`. One that is null is left out."""
    nodes = {str(name): node for name, node in (cfg.get(group) or {}).items() if node is not None}
    for name, node in nodes.items():
        if not isinstance(node, DictConfig) or "_target_" not in node:
            raise InputError(
                f"{group}.{name} names no class. Each key of {group} is a name of your choice, "
                "with a `_target_` and its arguments under it."
            )
    return {name: make(node) for name, node in nodes.items()}


def make_metrics(cfg: DictConfig) -> dict[str, Any]:
    metrics = make_each(cfg, "metrics")
    for name, metric in metrics.items():
        if name in METRICS:
            raise InputError(f"metrics.{name} has the name of a built-in metric. Rename it.")
        if not (hasattr(metric, "update") and hasattr(metric, "compute")):
            raise InputError(f"metrics.{name} is not a torchmetrics metric.")
    return metrics


def build(
    cfg: DictConfig, rejoin: bool = False, begun: Path | None = None, **data_arguments: Any
) -> Pieces:
    """Load the data and make an untrained method for it. `data_arguments` go to the datamodule.

    `begun` is a folder in which this very run may have left a checkpoint.
    """
    from riskdiff.runs.config.begun import Begun
    from riskdiff.seeds import seeded

    make(cfg.sampler)  # A mistake in it should not wait for the data.
    run = Begun(begun) if begun else None
    with seeded(cfg.seed, "data"):
        data = make(cfg.data, **data_arguments)
        data.rejoin = rejoin and not cfg.get("callbacks")  # they watch the validation rows
        data.structured = is_structured(cfg.method) and not (run and run.has_one_network)
        layout = data.splits.codec.layout
    return build_method(cfg, data, run.layout(layout) if run else layout)


def build_method(cfg: DictConfig, data: "RiskData", layout: "Layout | None" = None) -> Pieces:
    from riskdiff.seeds import seeded

    sampler, layout = make(cfg.sampler), layout or data.splits.codec.layout
    with seeded(cfg.seed, "init"):
        method = make(cfg.method, layout=layout, **_optim(cfg))
    method.seed, method.predict_sampler = cfg.seed, sampler
    return Pieces(data, method, sampler)


def is_structured(method: DictConfig) -> bool:
    """Whether the method models atoms and rules, which the codec must then look for."""
    if str(target := method.get("_target_")).startswith("riskdiff."):  # It spares importing torch.
        is_posterior = target.endswith(".Posterior")
    else:
        from riskdiff.methods import Posterior

        kind = _partial(method).func
        is_posterior = isinstance(kind, type) and issubclass(kind, Posterior)
    return is_posterior and method.get("cascade") is not False


def train(
    cfg: DictConfig,
    pieces: Pieces,
    folder: Path | None = None,
    loggers: Sequence["Logger"] = (),
    checkpoint: Path | None = None,
) -> None:
    """Train `pieces.method` in place.

    With a `folder`, keep the curves and a checkpoint there, and resume from that checkpoint.
    A `checkpoint` names a file for it, where there is no folder.
    """
    from riskdiff.methods.budget import Budget
    from riskdiff.runs.training.procedure import fit
    from riskdiff.runs.training.sample_metrics import SampleMetrics
    from riskdiff.runs.training.trainer import find_checkpoint, make_trainer, tamed_lightning

    data, method, sampler = pieces
    with explained():
        options = instantiate(cfg.trainer, _convert_="all")
    cpu_seconds = options.pop("cpu_seconds", None)
    method.step_limit = options.pop("max_steps") or (ENDLESS if cpu_seconds else None)
    method.budget = Budget(options.pop("minutes", None), cpu_seconds)
    steps = method.step_limit or (None if options.get("max_epochs", -1) == -1 else -1)
    method.accelerate(options.pop("compile"))
    callbacks = [*make_each(cfg, "callbacks").values(), *options.pop("callbacks", ())]
    watching = any(getattr(c, "monitor", None) or isinstance(c, SampleMetrics) for c in callbacks)
    if watching and not data.splits.validation.rows:
        raise InputError("These callbacks watch validation rows, and the data set has none.")
    # Where nothing would see the result, validating is a waste.
    validate = bool(data.splits.validation.rows and (folder or loggers or callbacks))
    last = find_checkpoint(folder) if folder else None
    if checkpoint:
        last, options["checkpoint"] = (
            find_checkpoint(checkpoint.parent, checkpoint.name),
            checkpoint,
        )
    quiet = hidden(not options.get("enable_progress_bar", True))
    with tamed_lightning(), quiet, TemporaryDirectory() as scratch:
        options = {"default_root_dir": folder or scratch, "callbacks": callbacks} | options
        trainer = partial(
            make_trainer, folder=folder, loggers=loggers, validate=validate, **options
        )
        fit(method, data, sampler, trainer, steps=steps, seed=cfg.seed, checkpoint=last)


def _partial(node: DictConfig) -> Any:
    with explained():
        return instantiate(node, _partial_=True, _convert_="all")


def _optim(cfg: DictConfig) -> dict[str, Any]:
    """The optimiser joins here and not in the method's node, which a saved model may repeat."""
    from riskdiff.methods import Optim

    node = cfg.method.get("optim")
    optim = make(node) if isinstance(node, DictConfig) and "_target_" in node else None
    if not isinstance(optim, Optim) or "optimizer" not in cfg:
        return {}
    options = _partial(cfg.optimizer)
    return {"optim": replace(optim, optimizer=partial(options.func, **options.keywords))}
