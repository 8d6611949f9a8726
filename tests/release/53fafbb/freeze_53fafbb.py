"""Wrote `frozen/` with release 53fafbb. Never run it with later code: that would prove nothing.

git worktree add ../released 53fafbb
PYTHONPATH=../released/src python tests/release/53fafbb/freeze_53fafbb.py
"""

import inspect
import io
import json
import os
import re
import shutil
import tarfile
from contextlib import redirect_stdout, suppress
from functools import partialmethod
from pathlib import Path
from pkgutil import resolve_name
from unittest.mock import patch

import lightning
import numpy as np
import pandas as pd
import torch
from omegaconf import OmegaConf

import riskdiff
from riskdiff import cli, methods
from riskdiff.data.clinical.extraction import Selection, extract_cached, read_cohort
from riskdiff.data.clinical.physionet import Challenge2012
from riskdiff.diffusion import guidance
from riskdiff.evaluation import metrics
from riskdiff.models import Cascade
from riskdiff.runs.config import compose
from riskdiff.runs.config.locator import CONF
from riskdiff.runs.training.callbacks import SaveCheckpoint
from riskdiff.series.grid import Clock

TINY = ["backbone.width=8", "backbone.depth=1", "sampler.steps=8", "data.batch_size=32"]
TINY += ["method.mixture_steps=20", "method.mixtures=1", "method.components=2"]
TINY += ["method.discrete_width=8", "method.discrete_steps=60"]
POSTERIOR = [*TINY, "trainer.max_steps=60"]
XD = ["method=xd", "method.max_components=2", "method.iterations=5"]
DAMAGE = {"errors": "learn", "blunders": True, "weight": "stands_for"}
LONG = {"series": True, "hours": 6, "statics": "statics.csv"}
MODELS = {
    "rules": ("orders.csv", POSTERIOR, {}),
    "limits": ("assays.csv", POSTERIOR, {"schema": "stated.yaml"}),
    "ensemble": ("assays.csv", POSTERIOR, {"ensemble": 2}),
    "blunders": ("stars.csv", POSTERIOR, DAMAGE),
    "no_cascade": ("assays.csv", [*POSTERIOR, "method.cascade=false"], {}),
    "xd": ("stars.csv", XD, {**DAMAGE, "ensemble": 2}),
    "xd_limits": ("assays.csv", XD, {}),
    "repeats": ("repeats.csv", XD, {"repeats": "object"}),
    "long": ("events.csv", POSTERIOR, LONG),
    "wide": ("visits.csv", POSTERIOR, {"series": True, "id": "patient", "time": "day"}),
}
PIECES = ["method=posterior", "data=table", *TINY]
RUN = [*PIECES, "data.path=assays.csv", "samples=40", "trainer.max_steps=200"]
SERIES = ["data=events", "data.path=events.csv", "data.hours=6", "method=risk_sensitive"]
GROUPS = ["data", "method", "sde", "backbone", "noise", "corruption", "sampler", "trainer"]
GROUPS += ["optimizer", "callbacks"]
DOCUMENTED = [
    *(f"riskdiff.{name}" for name in riskdiff.__all__ if not name.endswith("Error")),
    *(f"riskdiff.Model.{name}" for name in vars(riskdiff.Model) if not name.startswith("_")),
    *(f"riskdiff.runs.config.{name}" for name in ("build", "compose", "train")),
    *(f"riskdiff.observation.batch.{name}" for name in ("Batch", "Bounds", "Layout")),
    *(f"riskdiff.diffusion.guidance.{name}" for name in guidance.__all__ if name != "Guide"),
    *(f"riskdiff.methods.{name}" for name in methods.__all__),
    *(f"riskdiff.evaluation.metrics.{name}" for name in metrics.__all__),
    "riskdiff.mixtures.gaussian.GaussianMixture",
    "riskdiff.diffusion.instability.instability",
]
ROWS, PEOPLE = 200, 40
random = np.random.default_rng(0)


def with_gaps(column, share=0.15):
    return pd.Series(column).mask(random.random(len(column)) < share)


def orders():
    """Exact rows with a sum, an order, a fixed column, a step, weekdays and an atom."""
    town = random.choice(["Ayr", "Bath", "Cork", "Derby"], ROWS)
    net = random.lognormal(4, 0.5, ROWS).round(2)
    tax = (net * random.uniform(0.1, 0.3, ROWS) * (random.random(ROWS) < 0.7)).round(2)
    placed = np.busday_offset("2022-01-03", random.integers(0, 60, ROWS))
    return pd.DataFrame(
        {
            "town": town,
            "region": np.where(town < "C", "north", "south"),
            "net": net,
            "tax": tax,
            "total": (net + tax).round(2),
            "loan": with_gaps(1000 * random.integers(1, 90, ROWS)),
            "placed": placed,
            "sent": placed + random.integers(0, 40, ROWS),
        }
    )


def assays():
    """Limits in cells and in flags, with error bars and without, and gaps."""
    level = random.normal(size=ROWS)
    lead, zinc, iron = (10 + 2 * level + random.normal(size=(3, ROWS))).round(2)
    return pd.DataFrame(
        {
            "site": with_gaps(np.where(level + random.normal(size=ROWS) > 0, "mine", "farm")),
            "lead": np.where(lead < 8, "<8", lead.astype(str)),
            "zinc": zinc.clip(max=12.5),
            "zinc_err": random.choice([0.2, 0.6], ROWS),
            "zinc_lim": -(zinc > 12.5).astype(int),
            "iron": with_gaps(iron),
            "visits": random.poisson(np.exp(1 + level / 3)),
        }
    )


def stars():
    """Lopsided and correlated errors, blunders and weights."""
    errors = random.choice([0.1, 0.5], (3, ROWS))
    mass, radius, age = 8 + random.normal(size=ROWS) + errors * random.normal(size=(3, ROWS))
    mass[::50] += 9
    columns = {"mass": mass, "mass_err": errors[0], "radius": radius, "radius_err": errors[1]}
    columns |= {"mass_radius_corr": 0.3, "age": with_gaps(age), "age_err1": errors[2]}
    columns |= {"age_err2": -2 * errors[2], "stands_for": random.uniform(1, 3, ROWS)}
    return pd.DataFrame(columns).round(3)


def repeats():
    objects = np.arange(ROWS) // 4
    x, y = random.normal(5, 1, ROWS)[objects] + random.normal(0, 0.3, (2, ROWS))
    return pd.DataFrame({"object": [f"o{n}" for n in objects], "x": x, "y": y}).round(3)


def records():
    level = random.normal(size=PEOPLE)
    statics = pd.DataFrame(
        {
            "id": [f"s{person}" for person in range(PEOPLE)],
            "age": with_gaps(random.integers(30, 90, PEOPLE)),
            "died": (level > 0.3).astype(int),
        }
    )
    steps = (
        pd.DataFrame({"level": level})
        .join(statics)
        .merge(pd.Series(range(6), name="time"), "cross")
    )
    steps["HR"] = (80 + 12 * steps.level + random.normal(0, 4, len(steps))).round(1)
    steps["Temp"] = (37 + 0.6 * steps.level + random.normal(0, 0.2, len(steps))).round(2)
    events = steps.melt(["id", "time"], ["HR", "Temp"]).sample(frac=0.7, random_state=0)
    events["value_err"] = 2.0 * (events.variable == "HR")
    visits = steps.assign(
        day=30 * steps.time,
        edema=random.choice(["none", "mild"], len(steps)),
        HR=with_gaps(steps.HR),
    ).rename(columns={"id": "patient"})[["patient", "day", "died", "HR", "Temp", "edema"]]
    visits = visits.sample(frac=0.8, random_state=0).sort_index()
    return events.sort_values(["id", "time", "variable"]), statics, visits


def freeze_inputs():
    tables = {table.__name__: table() for table in (orders, assays, stars, repeats)}
    tables |= zip(("events", "statics", "visits"), records(), strict=True)
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
    Path("stated.yaml").write_text("columns:\n  iron: {risk: 5%, min: 0, max: 30}\n")


def keep(frame, name):
    Path(name).parent.mkdir(exist_ok=True)
    frame.to_csv(name, index=False, float_format="%.7g")


# No option narrows the model of the gaps, but a saved model states its width.
@patch.object(Cascade, "__init__", partialmethod(Cascade.__init__, gap_width=8))
def freeze_models():
    for name, (path, overrides, options) in MODELS.items():
        riskdiff.fit(path, overrides=overrides, **options).save(f"models/{name}")
        Path(f"models/{name}/report.html").unlink()  # large, and loading does not need it
        model, rows = riskdiff.load(f"models/{name}"), pd.read_csv(path).head(40)
        n = 6 if "series" in options else 40
        keep(model.sample(n, seed=1), f"samples/{name}.csv")
        keep(model.denoise(rows), f"denoised/{name}.csv")
        if "series" not in options:
            keep(model.log_likelihood(rows).rename("ln_p"), f"likelihoods/{name}.csv")
        with suppress(riskdiff.InputError):  # not every model knows the gaps
            keep(model.sample(n, seed=1, gaps=True), f"gaps/{name}.csv")
    model = riskdiff.load("models/long")
    keep(model.sample(30, seed=1, statics_out=True)[1], "samples/long_statics.csv")
    estimated = model.denoise(pd.read_csv("events.csv").head(80), statics_out=True)[1]
    keep(estimated, "denoised/long_statics.csv")


def freeze_runs():
    save = SaveCheckpoint._save

    def save_and_stop(self, trainer):
        save(self, trainer)
        raise KeyboardInterrupt

    with patch.object(SaveCheckpoint, "_save", save_and_stop):
        assert cli.main(["train", *RUN, "hydra.run.dir=runs/halfway"]) == 130
    assert not cli.main(["train", *RUN, "hydra.run.dir=runs/finished"])
    keep(riskdiff.load("runs/finished/model").sample(40, seed=1), "samples/finished.csv")
    shutil.rmtree("runs/finished/figures")
    Path("runs/finished/last.ckpt").unlink()


def freeze_checkpoint():
    pd.read_csv("assays.csv").dropna().to_csv("complete.csv", index=False)
    data, method = riskdiff.build([*PIECES, "data.path=complete.csv"])
    trainer = lightning.Trainer(max_steps=30, logger=False, enable_checkpointing=False)
    trainer.fit(method, data)
    trainer.save_checkpoint("posterior.ckpt")
    method = methods.Posterior.load_from_checkpoint("posterior.ckpt")
    torch.manual_seed(1)
    rows = data.splits.codec.decode(method.sample(method.predict_sampler, 40))
    keep(rows, "samples/checkpoint.csv")


def freeze_cache():
    os.environ["RISKDIFF_CACHE"] = "cache"
    data, _ = riskdiff.build(SERIES)
    keep(pd.DataFrame(data.impute(data.splits.train).x.numpy()), "denoised/interpolated.csv")
    with tarfile.open("stays.tar", "w") as archive:
        for stay, rows in enumerate(pd.read_csv("events.csv").groupby("id")):
            lines = [f"0{row.time}:00,{row.variable},{row.value}" for row in rows[1].itertuples()]
            text = "\n".join(["Time,Parameter,Value", *lines]).encode()
            member = tarfile.TarInfo(f"{stay}.txt")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text))
    folder = extract_cached(Challenge2012(Path("stays.tar")), Selection(Clock(6)))
    keep(read_cohort(folder).events, "samples/cohort.csv")
    Path("stays.tar").unlink()


def settings(node, prefix=""):
    """Each key that has a value of its own, as an override that restates it."""
    for key, value in node.items():
        if isinstance(value, dict):
            if key != "signals":
                yield from settings(value, f"{prefix}{key}.")
        elif "${" not in str(value):
            yield f"{prefix}{key}={json.dumps(value, separators=(',', ':'))}"


def printed(*arguments):
    with redirect_stdout(io.StringIO()) as text, suppress(SystemExit):
        assert not cli.main(arguments)
    return text.getvalue()


def configs():
    """A few runs that between them choose every option of every group."""
    options = {
        group: sorted(path.stem for path in (CONF / group).glob("*.yaml")) for group in GROUPS
    }
    for number in range(max(map(len, options.values()))):
        choices = [f"{group}={names[number % len(names)]}" for group, names in options.items()]
        config = OmegaConf.to_container(compose(choices))
        config.pop("preset", None)
        name = printed("train", "-m", "--dry-run", *choices).split()[0]
        yield {"choices": choices, "name": name, "keys": [*settings(config)]}


def arguments(name):
    parameters = inspect.signature(resolve_name(name)).parameters.values()
    return [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def freeze_interface():
    lines = (line for path in CONF.rglob("*.yaml") for line in path.read_text().splitlines())
    targets = {line.split()[1] for line in lines if line.strip().startswith("_target_: riskdiff")}
    interface = {
        "arguments": {name: arguments(name) for name in sorted({*DOCUMENTED, *targets})},
        "configs": list(configs()),
        "flags": {
            name: sorted({*re.findall(r"(?<=[\s\[])--[a-z][a-z-]*[a-z]", printed(name, "--help"))})
            for name in cli.COMMANDS
        },
    }
    Path("interface.json").write_text(json.dumps(interface, indent=1) + "\n")


def main():
    os.environ.pop("RISKDIFF_DATA", None)
    os.environ["COLUMNS"] = "1000"  # no flag is broken over two lines of the help
    frozen = Path(__file__).resolve().parent / "frozen"
    frozen.mkdir()
    os.chdir(frozen)
    freeze_inputs()
    freeze_cache()
    freeze_checkpoint()
    freeze_runs()
    freeze_models()
    freeze_interface()
    for path in [*Path().rglob("log.txt"), *Path().rglob("*.lock")]:
        path.unlink()


if __name__ == "__main__":
    main()
