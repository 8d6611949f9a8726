"""Do pooled 95% intervals for a slope cover it? Beside statsmodels' MICE, from the `peers` extra.

python experiments/pooling.py [--studies 100] [--out runs/pooling.csv]

A study has 300 rows of y = 0.5·x + 0.3·z + noise, with 40% of the cells blanked at random. All is
Gaussian, so MICE's linear models are the right ones. A second command does only what is missing.
"""

import argparse
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from statsmodels.imputation import mice

import riskdiff
from riskdiff.progress import hidden

ROWS, MISSING, SLOPE, COPIES = 300, 0.4, 0.5, 20


def study(seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    x, z = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], ROWS).T
    table = pd.DataFrame({"x": x, "z": z, "y": SLOPE * x + 0.3 * z + 0.7 * rng.normal(size=ROWS)})
    return table.mask(rng.random(table.shape) < MISSING).dropna(how="all").reset_index(drop=True)


def ours(table: pd.DataFrame, seed: int) -> list[float]:
    """The copies come from the ensemble alone, so the rest of the training is cut short."""
    model = riskdiff.fit(table, seed=seed, overrides=["trainer.max_steps=1"], ensemble=20)
    copies = model.denoise(table, draws=COPIES, seed=seed).groupby("_draw")
    fits = [sm.OLS(copy["y"], sm.add_constant(copy[["x", "z"]])).fit() for _, copy in copies]
    slopes, variances = [f.params["x"] for f in fits], [f.bse["x"] ** 2 for f in fits]
    return riskdiff.pool(slopes, variances, df=len(table) - 3)[["estimate", "low", "high"]].tolist()


def theirs(table: pd.DataFrame, seed: int) -> list[float]:
    data = mice.MICEData(table, rng=np.random.default_rng(seed))
    found = mice.MICE("y ~ x + z", sm.OLS, data).fit(10, COPIES)
    return [np.asarray(found.params)[1], *np.asarray(found.conf_int())[1]]


TOOLS = {"riskdiff": ours, "MICE": theirs}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--studies", type=int, default=100)
    parser.add_argument("--out", type=Path, default=Path("runs/pooling.csv"))
    args = parser.parse_args()
    args.out.parent.mkdir(parents=True, exist_ok=True)
    if not args.out.exists():
        args.out.write_text("study,tool,estimate,low,high\n")
    done = set(pd.read_csv(args.out, index_col=["tool", "study"]).index)
    for tool, seed in product(TOOLS, range(args.studies)):
        if (tool, seed) not in done:
            with warnings.catch_warnings(action="ignore"), hidden():
                found = TOOLS[tool](study(seed), seed)
            with args.out.open("a") as file:
                print(seed, tool, *found, sep=",", file=file)
    results = pd.read_csv(args.out).query("study < @args.studies")
    results = results.assign(
        bias=results["estimate"] - SLOPE,
        coverage=(results["low"] < SLOPE) & (results["high"] > SLOPE),
        width=results["high"] - results["low"],
    ).groupby("tool")
    summary = results[["bias", "coverage", "width"]].mean().assign(scatter=results["bias"].std())
    print(summary.round(3))


if __name__ == "__main__":
    main()
