"""Do the 95% intervals of `estimate`, and of `denoise --draws` with `pool`, hold the truth?

python experiments/intervals.py [DESIGN]... [--studies 40] [--set method=xd]

Each study simulates a table, and fits it with `ensemble=20`. A line gives one quantity's truth, its
mean estimate, the share of intervals that hold the truth, and their mean width over 3.92 times the
estimates' own error, which should be near 1.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

import riskdiff
from riskdiff.progress import hidden

Rng = np.random.Generator


class Design(NamedTuple):
    simulate: Callable[[Rng], pd.DataFrame]
    analyse: Callable[[riskdiff.Model, pd.DataFrame], pd.DataFrame]
    truth: dict[str, float]
    options: dict[str, Any] | None = None


def noisy(rng: Rng, low: float, high: float, **truth: np.ndarray) -> pd.DataFrame:
    table = pd.DataFrame(truth)
    errors = pd.DataFrame(rng.uniform(low, high, table.shape), columns=table.columns)
    return (table + errors * rng.normal(size=table.shape)).join(errors.add_suffix("_err"))


def moments(model: riskdiff.Model, _: pd.DataFrame) -> pd.DataFrame:
    return model.estimate(lambda rows: {"mean": rows["x"].mean(), "sd": rows["x"].std()})


def with_new_row(model: riskdiff.Model, table: pd.DataFrame) -> pd.DataFrame:
    """The true distribution's share inside the range of new rows stands for its coverage."""
    inside = np.diff(stats.norm.cdf(model.sample(4000)["x"].quantile([0.025, 0.975])))[0]
    found = moments(model, table)
    found.loc["new rows inside", ["estimate", "low", "high"]] = inside, np.nan, np.nan
    return found


def line(rng: Rng) -> pd.DataFrame:
    x = rng.normal(size=150)
    return noisy(rng, 0.3, 0.9, x=x, y=2 * x + 0.3 * rng.normal(size=150))


def pooled_line(model: riskdiff.Model, table: pd.DataFrame) -> pd.DataFrame:
    copies = model.denoise(table, draws=20).groupby("_draw")
    fits = [stats.linregress(copy["x"], copy["y"]) for _, copy in copies]
    slope = riskdiff.pool([f.slope for f in fits], [f.stderr**2 for f in fits], df=len(table) - 2)
    return pd.concat([model.regress("y ~ x"), slope.to_frame("x, by pool").T])


def sites(rng: Rng) -> pd.DataFrame:
    site = rng.choice(3, 200, p=[0.5, 0.3, 0.2])
    x = rng.normal(size=200) + 0.5 * site
    table = noisy(rng, 0.2, 0.6, x=x, y=x + 0.5 * (site == 2) + 0.5 * rng.normal(size=200))
    table["site"] = pd.Series(np.array([*"abc"])[site]).mask(rng.random(200) < 0.15)
    table["ill"] = rng.random(200) < 0.2 + 0.15 * (site == 1)
    return table.assign(visits=rng.poisson(3 * rng.gamma(4, 0.25, 200)))


def by_site(model: riskdiff.Model, _: pd.DataFrame) -> pd.DataFrame:
    def shares(rows: pd.DataFrame) -> dict[str, float]:
        ill, visits = rows["ill"].to_numpy(), rows["visits"]
        at_b = (rows["site"] == "b").to_numpy()
        return {"ill at b, less elsewhere": ill[at_b].mean() - ill[~at_b].mean()} | {
            "visits": visits.mean(),
            "no visit": (visits == 0).mean(),
        }

    return pd.concat([model.regress("y ~ x + site"), model.estimate(shares)])


def hospitals(rng: Rng) -> pd.DataFrame:
    size = rng.normal(size=200)
    error = np.exp(-0.6 * size)
    x = -0.8 * size + 0.6 * rng.normal(size=200)
    return pd.DataFrame({"x": x + error * rng.normal(size=200), "x_err": error})


def concentrations(rng: Rng) -> pd.DataFrame:
    """A fifth of the samples hold next to nothing, which no measurement can show."""
    x = rng.gamma(2, 1, 150) * np.where(rng.random(150) < 0.2, 0.01, 1)
    limit = rng.choice([0.5, 1], 150)
    return pd.DataFrame({"x": np.maximum(x, limit).round(3), "x_lim": 1 * (x < limit)})


def deciles(model: riskdiff.Model, _: pd.DataFrame) -> pd.DataFrame:
    return model.estimate(
        lambda rows: {"mean": rows["x"].mean(), "first decile": rows["x"].quantile(0.1)}
    )


def survey(rng: Rng) -> pd.DataFrame:
    table = noisy(rng, 0.2, 0.6, x=(x := rng.normal(size=600)))
    chance = np.where(x + rng.normal(size=600) > 0, 0.5, 0.15)
    return table.assign(w=1 / chance)[rng.random(600) < chance]


def blunders(rng: Rng) -> pd.DataFrame:
    table = noisy(rng, 0.2, 0.5, x=(x := rng.normal(size=200)), y=x + 0.5 * rng.normal(size=200))
    return table.assign(y=table["y"].mask(rng.random(200) < 0.05, 10 * rng.normal(size=200)))


def catalogue(rng: Rng) -> pd.DataFrame:
    return noisy(rng, 0.3, 0.3, x=rng.normal(size=1500)).query("x > -0.5")


def correlated(rng: Rng, rows: int, columns: int) -> pd.DataFrame:
    """Each column has a correlation of 0.6 with the one before, and a fifth of it is missing."""
    covariance = 0.6 ** abs(np.subtract.outer(*2 * [np.arange(columns)]))
    table = pd.DataFrame(rng.multivariate_normal(np.zeros(columns), covariance, rows))
    return table.mask(rng.random(table.shape) < 0.2).rename(columns={0: "x", 1: "y"})


def first_two(model: riskdiff.Model, _: pd.DataFrame) -> pd.DataFrame:
    return model.estimate(
        lambda rows: (
            {"mean": rows["x"].mean(), "sd": rows["x"].std()}
            | {"correlation": rows["x"].corr(rows["y"])}
        )
    )


def visits(rng: Rng) -> pd.DataFrame:
    """150 people at 8 times, with a level of their own and a shared rise. Half are not read."""
    values = 0.8 * rng.normal(size=(150, 1)) + 0.6 * rng.normal(size=(150, 8)) + 0.1 * np.arange(8)
    person, step = (rng.random(values.shape) < 0.5).nonzero()
    return pd.DataFrame(
        {"id": person, "time": step, "variable": "x", "value": values[person, step]}
    )


def over_time(model: riskdiff.Model, table: pd.DataFrame) -> pd.DataFrame:
    def statistic(rows: pd.DataFrame) -> dict[str, float]:
        rise = rows["value"].cov(rows["time"]) / rows["time"].var()
        return {"mean": rows["value"].mean(), "rise": rise, "above 1": (rows["value"] > 1).mean()}

    people = model.denoise(table, draws=20).groupby(["_draw", "id"])["value"].mean().unstack()
    mean = riskdiff.pool(people.mean(axis=1), people.var(axis=1) / people.shape[1])
    return pd.concat([model.estimate(statistic), mean.to_frame("mean, by pool").T])


STANDARD = {"mean": 0, "sd": 1}
PAIR = STANDARD | {"correlation": 0.6}
DESIGNS = {
    "line": Design(line, pooled_line, {"x": 2, "x, by pool": 2, "scatter": 0.3}),
    "sites": Design(
        sites,
        by_site,
        {"x": 1, "site[T.b]": 0, "site[T.c]": 0.5, "scatter": 0.5}
        | {"ill at b, less elsewhere": 0.15, "visits": 3, "no visit": (4 / 7) ** 4},
    ),
    "three_rows": Design(
        lambda rng: noisy(rng, 0.1, 0.3, x=rng.normal(size=3)),
        with_new_row,
        STANDARD | {"new rows inside": 0.95},
    ),
    "ten_rows": Design(
        lambda rng: noisy(rng, 0.2, 0.8, x=rng.normal(size=10)),
        with_new_row,
        STANDARD | {"new rows inside": 0.95},
    ),
    "hospitals": Design(hospitals, moments, STANDARD),
    "concentrations": Design(concentrations, deciles, {"mean": 1.604, "first decile": 0.0168}),
    "survey": Design(survey, moments, STANDARD, {"weight": "w"}),
    "blunders": Design(
        blunders, lambda m, _: m.regress("y ~ x"), {"x": 1, "scatter": 0.5}, {"blunders": True}
    ),
    "cut": Design(catalogue, moments, STANDARD, {"cut": {"x": (-0.5, None)}}),
    "12_columns": Design(lambda rng: correlated(rng, 80, 12), first_two, PAIR),
    "60_columns": Design(lambda rng: correlated(rng, 300, 60), first_two, PAIR),
    "series": Design(
        visits,
        over_time,
        {"mean": 0.35, "mean, by pool": 0.35, "rise": 0.1}
        | {"above 1": stats.norm.sf(1 - 0.1 * np.arange(8)).mean()},
        {"series": True, "hours": 8},
    ),
}


def run(name: str, studies: int, fit: Callable[..., riskdiff.Model]) -> pd.DataFrame:
    design, results = DESIGNS[name], []
    for seed in range(studies):
        table = design.simulate(np.random.default_rng(seed)).reset_index(drop=True)
        with warnings.catch_warnings(action="ignore"), hidden():
            results.append(design.analyse(fit(table, seed=seed, **design.options or {}), table))
    truth = pd.Series(design.truth)
    estimate, low, high = (
        pd.DataFrame([dict(found[key]) for found in results])[truth.index].astype(float)
        for key in ("estimate", "low", "high")
    )
    summary = {
        "truth": truth,
        "estimate": estimate.mean(),
        "coverage": ((low <= truth) & (truth <= high)).sum() / low.count(),
        "width": (high - low).mean() / (3.92 * ((estimate - truth) ** 2).mean() ** 0.5),
    }
    return pd.DataFrame(summary).rename(lambda quantity: f"{name}: {quantity}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("designs", nargs="*", metavar="DESIGN", help=", ".join(DESIGNS))
    parser.add_argument("--studies", type=int, default=40)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()

    def fit(table: pd.DataFrame, **options: Any) -> riskdiff.Model:
        return riskdiff.fit(table, ensemble=20, overrides=args.set, **options)

    for name in args.designs or DESIGNS:
        start = time.process_time()
        print(run(name, args.studies, fit).round(2).to_string(na_rep=""))
        print(f"{(time.process_time() - start) / args.studies:.1f} CPU s a study\n", flush=True)


if __name__ == "__main__":
    main()
