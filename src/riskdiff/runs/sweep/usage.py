"""What a job's data and method really use of its config, as the built pieces show it."""

import json
import logging
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from pkgutil import resolve_name
from typing import Any

from omegaconf import OmegaConf
from torch import nn

from riskdiff.data.datamodule import RiskData, Splits
from riskdiff.imports import add_code_dirs
from riskdiff.networks import Backbone
from riskdiff.progress import hidden
from riskdiff.runs.config import Pieces, build
from riskdiff.runs.config.assembly import build_method, is_structured
from riskdiff.runs.config.mistakes import key_of
from riskdiff.runs.sweep.identity import SCORING, digest
from riskdiff.runs.sweep.inputs import fingerprints, package_fingerprints
from riskdiff.runs.sweep.job import Job
from riskdiff.seeds import seeded

READ = ("seed", "data", "method", "trainer", "optimizer", "callbacks", *SCORING)
"""A run is built from these. Any other key counts only where one of them interpolates it."""
IN_THE_ROWS = ("data.corruption", "data.noise")
"""These act through the encoded rows, so the rows stand for them."""
WITHOUT_STEPS = ("minutes", "cpu_seconds", "accelerator", "devices", "num_nodes")
"""The trainer's options that also reach a method which takes no steps."""


def unused(job: Job, pieces: Pieces) -> set[str]:
    """Return the paths in `READ` that cannot change a result. In doubt, a path counts as used."""
    data, method, _ = pieces
    splits, paths = data.splits, set()
    chunks = (part for rows in (splits.train, splits.validation) for part in rows.chunks(1024))
    # An imputer's guesses have risks too.
    if not any(((rows.risk > 0) & ~(rows.gaps & method.sees_gaps)).any() for rows in chunks):
        paths |= {"method.noise", "data.noise", "data.corruption.noise"}
    if "optim" not in job.config["method"]:
        paths.add("optimizer")
    if not method.default_steps(splits.train.rows):
        paths |= {f"trainer.{key}" for key in job.config["trainer"] if key not in WITHOUT_STEPS}
        paths |= {"optimizer", "method.optim", "data.batch_size"}
    if not _has_backbone(job, pieces):
        # With no network that may have learnt under the SDE, the draws show all its use.
        parts = {"method.sde": method.sde, "sampler": pieces.sampler}
        paths |= {path for path, part in parts.items() if not _draws_use(pieces, [part])}
        paths.add("method.backbone")
    elif _skipped_a_stage(pieces) and (networks := _backbones(method)):
        paths |= set() if _draws_use(pieces, networks, "forward") else {"method.backbone"}
    return paths


def essence(job: Job, pieces: Pieces) -> str:
    """Jobs with equal essences give one result."""
    config = deepcopy({key: job.config[key] for key in READ if key in job.config})
    for path in {*unused(job, pieces), *IN_THE_ROWS, "trainer.enable_progress_bar"}:
        _remove(config, path)
    files = [*fingerprints(config, job.code_dirs), *package_fingerprints(config, job.code_dirs)]
    return digest([config, files, _fingerprint(pieces.data.splits)])


def essences(jobs: Sequence[Job]) -> dict[str, str]:
    """Return them by the jobs' hashes. A job that cannot be built is left to fail when it runs."""
    found: dict[str, str] = {}
    loaded: tuple[str, RiskData] | None = None
    with _quietly():
        for job in sorted(jobs, key=lambda job: digest(job.config["data"])):
            with suppress(Exception):
                add_code_dirs(job.code_dirs)
                rows = digest(
                    [job.config["data"], job.config["seed"], is_structured(job.cfg.method)]
                )
                if not loaded or loaded[0] != rows:
                    loaded = rows, build(job.cfg).data
                found[job.hash] = essence(job, build_method(job.cfg, loaded[1]))
    return found


def idle_overrides(job: Job, pieces: Pieces) -> list[str]:
    """Return the keys that were typed and have no effect."""
    paths = unused(job, pieces)
    train, clean = pieces.data.splits.train, pieces.data.splits.clean_train
    if (
        clean is not None
        and train.digest() == clean.digest()
        and job.choices["corruption"] != "none"
    ):
        paths.add("data.corruption")
    config: Any = OmegaConf.to_container(job.cfg)
    for path in paths:
        _remove(config, path)
        _remove(config, path.removeprefix("data."))
    live = {key: config[key] for key in READ if key in config}
    while named := _interpolated(live) & config.keys() - live.keys():
        live |= {key: config[key] for key in named}

    def is_live(key: str) -> bool:
        group = key.partition(".")[0]
        if group not in job.config or group in ("logger", "objective"):
            return True  # such as `experiment`
        return _holds(live, key) or not _holds(job.config, key)

    return [key for key in dict.fromkeys(map(key_of, job.overrides)) if not is_live(key)]


def _backbones(method: nn.Module) -> list[nn.Module]:
    return [module for module in method.modules() if isinstance(module, Backbone)]


def _has_backbone(job: Job, pieces: Pieces) -> bool:
    """Whether the method built the one that its config names, or kept the means to."""
    if "backbone" not in job.config["method"]:
        return False
    kind = resolve_name(job.config["method"]["backbone"]["_target_"])
    modules = list(pieces.method.modules())
    kept = (getattr(value, "func", None) for module in modules for value in vars(module).values())
    return not isinstance(kind, type) or any(isinstance(m, kind) for m in modules) or kind in kept


def _skipped_a_stage(pieces: Pieces) -> bool:
    return any(name.endswith("_steps") and not n for name, n in pieces.method.facts.items())


def _draws_use(pieces: Pieces, parts: Sequence[object], attribute: str | None = None) -> bool:
    """Whether drawing rows, new or given evidence, reads any attribute of these parts, or one."""
    data, method, sampler = pieces
    read: list[str] = []
    classes = [type(part) for part in parts]

    def note(part: object, name: str) -> Any:
        read.append(name)
        return object.__getattribute__(part, name)

    try:
        for part, kind in zip(parts, classes, strict=True):
            watched = type(kind.__name__, (kind,), {"__getattribute__": note, "__slots__": ()})
            object.__setattr__(part, "__class__", watched)
        with seeded("usage"), hidden(True):
            method.sample(sampler, 2)
            method.sample_given(sampler, data.splits.train.take(slice(16)))
    except Exception:  # A user's method may not draw before it has trained.
        return True
    finally:
        for part, kind in zip(parts, classes, strict=True):
            with suppress(TypeError):
                object.__setattr__(part, "__class__", kind)
    return attribute in read if attribute else bool(read)


def _fingerprint(splits: Splits) -> list[str]:
    parts = splits.train, splits.validation, splits.reference
    return [json.dumps(splits.codec.state()), *(part.digest() for part in parts)]


def _interpolated(node: object) -> set[str]:
    return set(re.findall(r"\$\{(?:oc\.select:)?(\w+)", str(node)))


def _holds(node: Any, path: str) -> bool:
    for key in path.split("."):
        if not isinstance(node, dict):
            return isinstance(node, str | list)  # an interpolation, or items by their number
        if key not in node:
            return False
        node = node[key]
    return True


def _remove(node: Any, path: str) -> None:
    *parents, last = path.split(".")
    for key in parents:
        node = node.get(key) if isinstance(node, dict) else None
    if isinstance(node, dict):
        node.pop(last, None)


@contextmanager
def _quietly() -> Iterator[None]:
    """Each job says for itself what there is to say of its data."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), hidden(True):
            yield
    finally:
        logging.disable(before)
