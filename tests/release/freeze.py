"""Wrote `frozen/` with release 0.1.0. Never run it with later code: that would prove nothing.

git worktree add ../released f089068
PYTHONPATH=../released/src python tests/release/freeze.py
"""

import inspect
import io
import json
import os
import shutil
import sys
from contextlib import redirect_stdout
from pathlib import Path
from pkgutil import resolve_name
from unittest.mock import patch

import numpy as np
import pandas as pd
from omegaconf import OmegaConf

import riskdiff
from riskdiff import cli, guidance, methods, metrics
from riskdiff.config import compose
from riskdiff.config.locator import CONF
from riskdiff.training.callbacks import SaveCheckpoint

HERE = Path(__file__).resolve().parent
TINY = ["backbone.width=8", "backbone.depth=1", "sampler.steps=8", "data.batch_size=32"]
MIXTURE = ["method.mixture_steps=10", "method.mixtures=1", "method.components=2"]
NETWORK = [*TINY, "trainer.max_steps=60"]
MODELS = {
    "standard": ["method=standard", *NETWORK],
    "clean_only": ["method=clean_only", "sampler=ode", *NETWORK],
    "risk_sensitive": ["method=risk_sensitive", "sde=ve", "noise=laplace", *NETWORK],
    "risk_conditional": ["method=risk_conditional", "method.scales=[0.3]", *NETWORK],
    "risk_regressor": ["method=risk_regressor", "method.scales=[0.3]", *NETWORK],
    "risk_variable": ["method=risk_variable", "method.scales=[0.3]", *NETWORK],
    "posterior": [*MIXTURE, *NETWORK],
    "posterior_cauchy": ["noise=cauchy", "backbone=transformer", *MIXTURE, *NETWORK],
    "xd": ["method=xd", "method.max_components=2", "method.iterations=5"],
    "own": ["method=standard", "method._target_=my_pieces.Masked", "+method.pull=0.7", *NETWORK],
    "series": [*MIXTURE, *NETWORK],
    "series_xd": ["method=xd"],
}
RUN = [*TINY, "trainer.max_steps=200", "samples=40"]
HALFWAY = {
    "risk_sensitive": ["method=risk_sensitive", "data.rows=200", *RUN],
    "posterior": ["method=posterior", "data=table", "data.path=table.csv", *MIXTURE, *RUN],
}
SWEEP = ["method=standard,posterior,xd", "data.rows=100", *NETWORK, "samples=20"]
GROUPS = ["data", "method", "sde", "backbone", "noise", "corruption", "sampler", "trainer"]
DOCUMENTED = [
    *(
        f"riskdiff.{name}"
        for name in ("fit", "load", "Model.sample", "Model.denoise", "Model.save")
    ),
    *(f"riskdiff.config.{name}" for name in ("build", "compose", "train")),
    *(f"riskdiff.batch.{name}" for name in ("Batch", "Bounds", "Layout")),
    *(f"riskdiff.guidance.{name}" for name in guidance.__all__ if name != "Guide"),
    *(f"riskdiff.methods.{name}" for name in methods.__all__),
    *(f"riskdiff.metrics.{name}" for name in metrics.__all__),
    "riskdiff.data.benchmark.BenchmarkData",
    "riskdiff.gaussians.GaussianMixture",
    "riskdiff.instability.instability",
]


def table(rows=160):
    random = np.random.default_rng(0)
    site = random.choice(["north", "south", "east"], rows)
    length = random.normal(10, 2, rows) + 3 * (site == "north")
    error = random.choice([0, 0.3, 0.8], rows)
    frame = pd.DataFrame(
        {
            "patient_id": [f"p{row}" for row in range(rows)],
            "site": site,
            "smoker": random.choice(["yes", "no"], rows),
            "visits": random.poisson(2 * length),
            "grade": random.choice([1, 2, 5], rows),
            "dose": (random.lognormal(2, 1.5, rows) * (random.random(rows) < 0.4)).round(2),
            "day": np.datetime64("2020-01-01") + random.integers(0, 700, rows),
            "length": (length + error * random.normal(size=rows)).round(2),
            "length_err": error,
            "weight": (5 * length + random.normal(0, 3, rows)).round(1),
        }
    )
    return frame.assign(
        site=frame.site.mask(random.random(rows) < 0.1),
        weight=frame.weight.mask(random.random(rows) < 0.2),
    )


def events(people=40):
    random = np.random.default_rng(1)
    rows = [
        (f"s{person}", hour + 0.5, name, round(centre + spread * (level + random.normal() / 3), 1))
        for person, level in enumerate(random.normal(size=people))
        for name, centre, spread in (("HR", 80, 12), ("Temp", 37, 0.6))
        for hour in range(6)
        if random.random() < 0.7
    ]
    return pd.DataFrame(rows, columns=["id", "time", "variable", "value"])


def freeze_models():
    for folder in ("models", "samples", "denoised"):
        Path(folder).mkdir()
    for name, overrides in MODELS.items():
        series = name.startswith("series")
        path, options = (
            ("events.csv", {"series": True, "hours": 6}) if series else ("table.csv", {})
        )
        riskdiff.fit(path, overrides=overrides, **options).save(f"models/{name}")
        Path(f"models/{name}/report.html").unlink()  # large, and loading does not need it
        model = riskdiff.load(f"models/{name}", trust=True)
        model.sample(4 if series else 30, seed=1).to_csv(f"samples/{name}.csv", index=False)
        clean = model.denoise(pd.read_csv(path).head(20))
        clean.to_csv(f"denoised/{name}.csv", index=False, float_format="%.4g")


def freeze_runs():
    save = SaveCheckpoint._save

    def save_and_stop(self, trainer):
        save(self, trainer)
        raise KeyboardInterrupt

    for name, overrides in HALFWAY.items():
        with patch.object(SaveCheckpoint, "_save", save_and_stop):
            assert cli.main(["train", *overrides, f"hydra.run.dir=halfway/{name}"]) == 130
    assert not cli.main(["train", *HALFWAY["risk_sensitive"], "hydra.run.dir=unbroken"])
    shutil.move("unbroken/samples.csv", "samples/unbroken.csv")
    shutil.rmtree("unbroken")
    assert not cli.main(["train", "-m", *SWEEP, "hydra.sweep.dir=sweep"])
    for folder in Path("sweep").glob("*/figures"):
        shutil.rmtree(folder)
    for path in [*Path().rglob("log.txt"), *Path().rglob(".lock"), *Path("sweep").rglob("*.ckpt")]:
        path.unlink()


def settings(node, prefix=""):
    """Each key that has a value of its own, as an override that restates it."""
    for key, value in node.items():
        if isinstance(value, dict):
            if key != "signals":
                yield from settings(value, f"{prefix}{key}.")
        elif "${" not in str(value):
            yield f"{prefix}{key}={json.dumps(value, separators=(',', ':'))}"


def configs():
    """A few runs that between them choose every option of every group."""
    options = {
        group: sorted(path.stem for path in (CONF / group).glob("*.yaml")) for group in GROUPS
    }
    for number in range(len(options["data"])):
        choices = [f"{group}={names[number % len(names)]}" for group, names in options.items()]
        with redirect_stdout(io.StringIO()) as printed:
            assert not cli.main(["train", "-m", "--dry-run", *choices])
        config = OmegaConf.to_container(compose(choices))
        config.pop("preset", None)
        yield {
            "choices": choices,
            "name": printed.getvalue().split()[0],
            "keys": [*settings(config)],
        }


def arguments(name):
    parameters = inspect.signature(resolve_name(name)).parameters.values()
    return [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def main():
    os.environ.pop("RISKDIFF_DATA", None)
    sys.path.append(str(HERE / "my_conf"))
    (HERE / "frozen").mkdir()
    os.chdir(HERE / "frozen")
    table().to_csv("table.csv", index=False)
    events().to_csv("events.csv", index=False)
    lines = (line for path in CONF.rglob("*.yaml") for line in path.read_text().splitlines())
    targets = {line.split()[1] for line in lines if line.strip().startswith("_target_:")}
    interface = {
        "arguments": {name: arguments(name) for name in sorted({*DOCUMENTED, *targets})},
        "configs": list(configs()),
    }
    Path("interface.json").write_text(json.dumps(interface, indent=1) + "\n")
    freeze_models()
    freeze_runs()


if __name__ == "__main__":
    main()
