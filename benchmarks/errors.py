"""Recovery and coverage under each kind of error, and pygmmis, from the `peers` extra.

python benchmarks/errors.py [--kind limits ...] [--tool posterior xd pygmmis] [--out runs/errors]

Four of Abalone's measurements are damaged by each `corruption` at its defaults. `auc` tells samples
from held-out clean rows. `coverage` is that of the training cells' 90% intervals, where a cell is
in doubt. pygmmis gets the correlated errors, and the best of several numbers of components by `auc`
itself. Results stay in --out, so a second command does only what is missing.
"""

import argparse
import json
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import riskdiff
from riskdiff.evaluation.metrics import DetectorAUC
from riskdiff.evaluation.metrics.space import Space
from riskdiff.runs.config import compose, make
from riskdiff.seeds import seeded

KINDS = ["limits", "lopsided", "correlated", "understated", "blunders", "selected", "repeats"]
TOOLS = ["posterior", "xd", "pygmmis"]
COLUMNS = ["length", "height", "whole_weight", "shell_weight"]
DRAWS, DENOISED = 19, 1000
"""The truth lies between the least and the greatest of 19 draws in 90% of cases."""


def auc(samples: pd.DataFrame, reference: pd.DataFrame) -> float:
    """The mean over sets of the reference's size. Rounding would give any mixture away."""
    space, rng = Space(reference), np.random.default_rng(0)
    made, real = (space(rows + rng.normal(0, 0.003, rows.shape)) for rows in (samples, reference))
    return float(np.mean([DetectorAUC().between(part, real) for part in made.split(len(real))]))


def coverage(model: riskdiff.Model, damaged: pd.DataFrame, clean: pd.DataFrame) -> float:
    """A draw that equals the truth falls on a side of it at random."""
    damaged = damaged.head(DENOISED)
    truth = clean.loc[damaged.get("_object", damaged.index)].to_numpy()
    drawn = model.denoise(damaged, draws=DRAWS)[COLUMNS].to_numpy().reshape(DRAWS, *truth.shape)
    ties = np.random.default_rng(0).integers(1 + (drawn == truth).sum(axis=0))
    inside = ((drawn < truth).sum(axis=0) + ties) % DRAWS != 0
    return inside[(drawn != truth).any(axis=0)].mean()


def pygmmis_samples(damaged: pd.DataFrame, components: int, n: int) -> pd.DataFrame:
    import pygmmis

    centre, spread = damaged[COLUMNS].agg(["mean", "std"]).to_numpy()
    risks = damaged[[f"{name}_err" for name in COLUMNS]].to_numpy() / spread
    correlations = np.tile(np.eye(len(COLUMNS)), (len(damaged), 1, 1))
    for (i, a), (j, b) in product(enumerate(COLUMNS), repeat=2):
        if f"{a}_{b}_corr" in damaged:
            correlations[:, i, j] = correlations[:, j, i] = damaged[f"{a}_{b}_corr"]
    mixture, rng = pygmmis.GMM(K=components, D=len(COLUMNS)), np.random.RandomState(0)
    values = (damaged[COLUMNS].to_numpy() - centre) / spread
    covariances = correlations * risks[:, None] * risks[..., None]
    pygmmis.fit(mixture, values, covariances, init_method="kmeans", tol=1e-4, rng=rng)
    samples = centre + spread * mixture.draw(n, rng=rng)
    return pd.DataFrame(rng.permutation(samples), columns=COLUMNS)


def run(kind: str, tool: str, overrides: list[str]) -> dict[str, float]:
    data = make(compose(["data=abalone", f"corruption={kind}"]).data)
    rows = data.load()[COLUMNS].sample(frac=1, random_state=0, ignore_index=True)
    clean, reference = rows[: int(0.7 * len(rows))], rows[int(0.7 * len(rows)) :]
    with seeded(0, "corruption"):
        damaged, n = data.corruption(clean), 3 * len(reference)
    if tool == "pygmmis":
        return {"auc": min(auc(pygmmis_samples(damaged, k, n), reference) for k in (2, 4, 8))}
    options = {key: value for key, value in data.corruption.options.items() if key != "noise"}
    start = time.process_time()
    model = riskdiff.fit(damaged, overrides=[f"method={tool}", *overrides], **options)
    return {
        "fit_cpu_s": time.process_time() - start,
        "auc": auc(model.sample(n), reference),
        "coverage": coverage(model, damaged, clean),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for name, choices in {"kind": KINDS, "tool": TOOLS}.items():
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=choices)
    parser.add_argument("--out", type=Path, default=Path("runs/errors"))
    parser.add_argument("--overrides", nargs="+", default=[], help="for `fit`; use another --out")
    args, results = parser.parse_args(), {}
    args.out.mkdir(parents=True, exist_ok=True)
    for kind, tool in product(args.kind, args.tool):
        if tool != "pygmmis" or kind == "correlated":
            if not (path := args.out / f"{kind}-{tool}.json").exists():
                with warnings.catch_warnings(action="ignore"):
                    path.write_text(json.dumps(run(kind, tool, args.overrides)))
            results[kind, tool] = json.loads(path.read_text())
    print(pd.DataFrame(results).T.to_string(float_format="{:.3f}".format, na_rep=""))


if __name__ == "__main__":
    main()
