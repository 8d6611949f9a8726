"""riskdiff beside other packages, on Abalone. Needs the `peers` extra.

python benchmarks/peers.py [--small] [--only xd|forest] [--duplicates 100]

xd: EM beside astroML's XDGMM and pygmmis, from the same start, with noise on 90% of the rows.
forest: `riskdiff.fit` and 10,000 samples beside ForestDiffusion, with 30% of the cells missing.
Both packages run at their defaults. Times are CPU seconds.
"""

import argparse
import os
import warnings

import numpy as np
import pandas as pd
import pygmmis
import torch
from astroML.density_estimation import XDGMM
from sklearn.exceptions import ConvergenceWarning

import riskdiff
from riskdiff.data.benchmark import Tables
from riskdiff.evaluation.metrics import DetectorAUC
from riskdiff.evaluation.metrics.space import Space
from riskdiff.mixtures.deconvolution import em_step, log_likelihood
from riskdiff.mixtures.gaussian import GaussianMixture
from riskdiff.observation.batch import Batch
from riskdiff.runs.config import compose, make

COMPONENTS = 8


def abalone(corruption: str) -> Tables:
    return make(compose(["data=abalone", f"corruption={corruption}"]).data).tables


def timed(function, *arguments):
    """Count the CPU time of its worker processes too."""
    start = sum(os.times()[:4])
    return function(*arguments), sum(os.times()[:4]) - start


def astroml_em(rows: Batch, iterations: int) -> GaussianMixture:
    model = XDGMM(COMPONENTS, max_iter=iterations, tol=-np.inf, random_state=0)
    # Its first guess is a plain mixture, which it stops early on purpose.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(rows.x.numpy(), rows.risk.square().diag_embed().numpy())
    return GaussianMixture(*map(torch.tensor, (model.alpha, model.mu, model.V)))


def pygmmis_em(start: GaussianMixture, rows: Batch, iterations: int) -> GaussianMixture:
    model = pygmmis.GMM(*start.means.shape)
    model.amp[:], model.mean[:], model.covar[:] = (field.numpy() for field in start)
    errors = rows.risk.square().diag_embed().numpy()
    steps = {"miniter": iterations, "maxiter": iterations}
    pygmmis.fit(model, rows.x.numpy(), errors, init_method="none", **steps)
    return GaussianMixture(*map(torch.tensor, (model.amp, model.mean, model.covar)))


def riskdiff_em(mixture: GaussianMixture, rows: Batch, iterations: int) -> GaussianMixture:
    for _ in range(iterations):
        mixture = em_step(mixture, rows)
    return mixture


def compare_xd(iterations: int) -> None:
    train, *_, reference = abalone("rows")
    numbers = reference.select_dtypes("number")
    mean, deviation = torch.tensor(numbers.agg(["mean", "std"]).to_numpy())
    x, risk, clean = (
        torch.tensor(table.to_numpy(float))
        for table in (train[numbers.columns], train[numbers.columns + "_err"], numbers)
    )
    rows = Batch((x - mean) / deviation, risk / deviation)
    start, start_time = timed(astroml_em, rows, 0)
    fits = {
        "riskdiff": timed(riskdiff_em, start, rows, iterations),
        "astroML": timed(astroml_em, rows, iterations),
        "pygmmis": timed(pygmmis_em, start, rows, iterations),
    }
    held_out = Batch.exact((clean - mean) / deviation)
    print(f"{iterations} iterations, {COMPONENTS} components, {rows.rows:,} rows")
    for name, (mixture, took) in fits.items():
        took -= start_time * (name == "astroML")  # It alone finds the start again.
        print(
            f"{name}: {took:.2f} s, {took / fits['riskdiff'][1]:.1f} times ours. Log-likelihood "
            f"of the noisy rows {log_likelihood(mixture, rows).mean():.3f}, and the median of "
            f"clean held-out ones {log_likelihood(mixture, held_out).median():.3f}"
        )


def forest_samples(train: pd.DataFrame, count: int, options: dict[str, int]) -> pd.DataFrame:
    from ForestDiffusion import ForestDiffusionModel

    # Its own `cat_indexes` reads a gap as the first level, and fails under pandas 3.
    sex = pd.get_dummies(train.sex, dtype=float).mask(train.sex.isna())
    numbers = train.drop(columns="sex").astype(float).join(sex)
    whole = [numbers.columns.get_loc("rings")]
    model = ForestDiffusionModel(numbers.to_numpy(copy=True), int_indexes=whole, seed=0, **options)
    samples = pd.DataFrame(model.generate(batch_size=count), columns=numbers.columns)
    return samples.assign(sex=samples[sex.columns].idxmax(axis=1))[train.columns]


def riskdiff_samples(train: pd.DataFrame, count: int, overrides: list[str]) -> pd.DataFrame:
    return riskdiff.fit(train, seed=0, overrides=overrides).sample(count, seed=0)


def compare_forest(count: int, overrides: list[str], options: dict[str, int]) -> None:
    train, *_, reference = abalone("missing30")
    ours, our_time = timed(riskdiff_samples, train, count, overrides)
    theirs, their_time = timed(forest_samples, train, count, options)
    space = Space(reference)
    aucs = [DetectorAUC().between(space(rows), space(reference)) for rows in (ours, theirs)]
    print(f"missing30_auc: {aucs[0]:.3f} (ForestDiffusion {aucs[1]:.3f}; 0.5 is best)")
    print(
        f"forest_speedup: {their_time / our_time:.1f} (fit and {count:,} samples in "
        f"{our_time:.0f} s, ForestDiffusion {their_time:.0f} s with {options})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="tiny budgets, to try the script")
    parser.add_argument("--only", choices=["xd", "forest"])
    parser.add_argument("--duplicates", type=int, default=100, help="ForestDiffusion's duplicate_K")
    parser.add_argument("--iterations", type=int, default=40, help="of EM; the default is xd's")
    args = parser.parse_args()
    if args.only != "forest":
        compare_xd(2 if args.small else args.iterations)
    if args.only == "xd":
        return
    if args.small:
        overrides = ["trainer.max_steps=50", "method.mixture_steps=20"]
        options = {"duplicate_K": 1, "n_t": 2, "n_estimators": 3, "n_jobs": 1}
        compare_forest(500, overrides, options)
    else:
        compare_forest(10_000, [], {"duplicate_K": args.duplicates})


if __name__ == "__main__":
    main()
