"""Each key of conf/ changes the weights or the samples, or else a sweep warns that it cannot."""

from copy import deepcopy
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import yaml
from omegaconf import OmegaConf

from riskdiff.data.error_model import ErrorModel
from riskdiff.runs import config
from riskdiff.runs.config.locator import CONF
from riskdiff.runs.sweep.job import Job
from riskdiff.runs.sweep.usage import essence
from riskdiff.seeds import seeded

TINY = "method=risk_sensitive data=mixture corruption=cells trainer.max_steps=3 samples=20"
TINY += " trainer.accelerator=cpu trainer.enable_progress_bar=false"
CONTEXTS = {
    "data/table": "data.path=table.csv method=xd",
    "data/events": "data.path=events.csv method=xd corruption=none",
    "clinical/series": "data=events data.path=events.csv method=xd corruption=none",
    "method/standard": "method=risk_sensitive",
    "method/posterior": "data=table data.path=table.csv trainer.max_steps=20",
    "corruption/uneven": "",
    "method/ambient": "corruption=missing",
    "method/diffem": "method.rounds=1 method.draws=8 method.e_steps=4 trainer.max_steps=6",
    **dict.fromkeys(
        ["corruption/holes", "corruption/blur", "corruption/projected"],
        "data=arrays data.path=arrays.npy backbone=mlp",
    ),
    **dict.fromkeys(["backbone/unet", "backbone/unet_large"], "backbone.patch=2"),
}
"""What a file's keys need around them."""

VALUES = {
    **dict.fromkeys(["components", "factors", "discrete_steps", "mixture_steps", "ensemble"], 2),
    **{"width": 8, "discrete_width": 8, "max_components": 2, "max_steps": 4, "steps": 3},
    **{"depth": 6, "rounds": 2, "patch": 1},
    **{"cascade": False, "rows": 80, "validation": 0.3, "ema": 0.0},
    **{"scales": [2], "betas": [0.5, 0.5], "hours": 3, "length": 3, "variables": 1},
    **{"weight": "count", "repeats": "count", "cut": {"x": [-2.4, None]}},
    "noise": {"_target_": "riskdiff.observation.noise.Laplace"},
}
"""A key that is not named here is flipped or halved, or raised from 0."""

ELSEWHERE = {
    "which rows there are, and how a file is read": "root path file url sha256 medkit_file demo "
    "schema decimal header_line no_header encoding sheet statics newborns id time min_share",
    "how a run is scored or shown": "private target objective log_every_n_steps "
    "enable_progress_bar samples",
    "the machine and the clock": "accelerator devices num_nodes strategy compile minutes "
    "cpu_seconds precision",
    "no longer used, with a warning of its own": "mixtures",
    "too slow here": "errors blunders exact_readings",
}
"""Keys with tests of their own. A sweep finds by the results where one of them had no effect."""


def leaves(node, prefix=""):
    for key, value in node.items():
        is_group = isinstance(value, str) and value == f"${{{key}}}"
        skipped = key in ("defaults", *" ".join(ELSEWHERE.values()).split())
        if not (key.startswith("_") or is_group or skipped):
            yield from leaves(value, f"{key}.") if isinstance(value, dict) else [prefix + key]


def cases():
    """A key that the benchmarks share is tried on one of them."""
    groups = "backbone corruption method noise optimizer sampler sde trainer"
    files = [file for group in groups.split() for file in sorted((CONF / group).glob("*.yaml"))]
    files += [CONF / f"{name}.yaml" for name in ("data/mixture", "data/table", "data/events")]
    for file in [*files, CONF / "clinical/series.yaml"]:
        name = f"{file.parent.name}/{file.stem}"
        group = name.replace("clinical", "data").partition("/")[0]
        own = [] if name.startswith("clinical") else [f"{group}={file.stem}"]
        for key in leaves(yaml.safe_load(file.read_bytes())):
            overrides = (*TINY.split(), *own, *CONTEXTS.get(name, "").split())
            yield pytest.param(overrides, f"{group}.{key}", id=f"{name}:{key}")
    yield pytest.param(tuple(TINY.split()), "seed", id="config:seed")
    idle = "backbone.depth sde.beta_max sampler.steps trainer.max_steps data.batch_size"
    for key in [*idle.split(), "optimizer.betas"]:
        yield pytest.param((*TINY.split(), "method=xd"), key, id=f"xd:{key}")


@pytest.fixture(scope="module", autouse=True)
def _files(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("keys"))
        patch.setattr(ErrorModel, "learn", lambda _, *unchanged: unchanged)  # It is slow.
        rng = np.random.default_rng(0)
        x, kind = rng.standard_normal(60), rng.choice(["a", "b"], 60)
        table = {"x": x, "x_err": 0.5 * rng.integers(0, 3, 60), "y": x + rng.random(60)}
        table |= {"kind": kind, "count": 1 + np.arange(60) // 2}
        pd.DataFrame(table).to_csv("table.csv", index=False)
        np.save("arrays.npy", rng.random((20, 4, 4)))
        ids, times, signals = np.indices((30, 4, 2)).reshape(3, -1)
        events = {"id": ids, "time": times, "variable": np.array(["p", "q"])[signals]}
        events |= {"value": rng.standard_normal(240), "value_err": 0.3, "count": 1 + ids % 3}
        pd.DataFrame(events).query("id > 9 or variable == 'p'").to_csv("events.csv", index=False)
        yield


@cache
def base(overrides):
    job = Job.compose(config.Composer(), overrides, ())
    small = {"data.rows": 60, "backbone.width": 16, "sampler.steps": 2, "data.batch_size": 16}
    small |= {"method.iterations": 4, "method.max_components": 1, "method.scales": [1]}
    small |= {"data.hours": 4, "data.variables": None}
    for key, value in small.items():
        if OmegaConf.select(job.cfg, key, default=...) is not ...:
            OmegaConf.update(job.cfg, key, value)
    return job, outcome(job)


def outcome(job):
    """Return the job's essence, and then its weights and samples."""
    pieces = config.build(job.cfg)
    known = essence(replace(job, config=OmegaConf.to_container(job.cfg, resolve=True)), pieces)
    config.train(job.cfg, pieces)
    with seeded("samples"):
        tensors = [*pieces.method.state_dict().values(), pieces.method.sample(pieces.sampler, 5)]
    return known, [tensor.tolist() for tensor in tensors]


def changed(name, value):
    if name in VALUES:
        return VALUES[name]
    assert isinstance(value, int | float), f"Give {name} a value in VALUES."
    if isinstance(value, bool):
        return not value
    return (value // 2 if isinstance(value, int) and value > 1 else value / 2) or 0.4


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("overrides", "key"), list(cases()))
def test_a_key_changes_the_result_exactly_if_it_gives_no_twin(overrides, key):
    job, (known, result) = base(overrides)
    cfg = deepcopy(job.cfg)
    OmegaConf.update(cfg, key, changed(key.rpartition(".")[2], OmegaConf.select(cfg, key)))
    if key == "corruption.matched":
        for each in (job := replace(job, cfg=deepcopy(job.cfg))).cfg, cfg:
            each.noise._target_ = VALUES["noise"]["_target_"]
        known, result = outcome(job)
    other, other_result = outcome(replace(job, cfg=cfg))
    assert (other == known) == (other_result == result)
