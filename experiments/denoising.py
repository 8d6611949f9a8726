"""`denoise` and `sample(given=...)` on real tables, through the public API.

    python experiments/denoising.py [--out runs/denoising] [--rows 1000] [--table T] [OVERRIDE...]

A model is fitted to each damaged table, and then denoises some of its training rows. Errors are
over the damaged cells, in standard deviations of the clean columns. The rivals on missing cells
are scikit-learn's imputers; on noisy ones, the posterior mean under one Gaussian that has the
clean rows' own mean and covariance. Models are kept under --out: delete it to fit them again.
"""

import argparse
import hashlib
from pathlib import Path

import numpy as np
import pandas as pd
from scripting import print_markdown, publish
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

import riskdiff
from riskdiff.evaluation.reports.style import GENERATED, REAL, TRAINING, canvas, plain_text
from riskdiff.runs.config import compose, make

TABLES = ("abalone", "telemonitoring")
DAMAGES = {
    "30% missing": "missing30",
    "noise on 90% of rows": "rows",
    "noise on half the cells": "cells",
}
CONDITIONS = {"sex=I": {"sex": "I"}, "rings=15:29": {"rings": (15, 29)}}
DRAWS = 64
SAMPLES = 2000


def load(table: str, corruption: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a benchmark's training rows, damaged and clean."""
    tables = make(compose([f"data={table}", f"corruption={corruption}"]).data).tables
    return tables.train, tables.clean_train


def fitted(frame: pd.DataFrame, name: str, args: argparse.Namespace) -> riskdiff.Model:
    key = hashlib.sha256(f"{args.overrides}{frame.to_csv()}".encode()).hexdigest()[:8]
    folder = args.out / f"{name}-{key}"
    if not folder.exists():
        riskdiff.fit(frame, overrides=args.overrides).save(folder)
    return riskdiff.load(folder)


def gaussian_means(values: np.ndarray, risks: np.ndarray, clean: np.ndarray) -> np.ndarray:
    mean, covariance = clean.mean(axis=0), np.cov(clean.T)
    total = covariance + risks[:, None] ** 2 * np.eye(len(mean))
    return mean + np.linalg.solve(total, (values - mean)[..., None])[..., 0] @ covariance


def coverage(draws: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Tell which values lie in their draws' 90% interval, which is unbiased for any number."""
    low, high = np.quantile(draws, [0.05, 0.95], axis=0, method="weibull")
    return (low <= truth) & (truth <= high)


def score(model: riskdiff.Model, damaged: pd.DataFrame, clean: pd.DataFrame, rows: int) -> dict:
    numbers = clean.select_dtypes("number")
    centre, spread = numbers.mean().to_numpy(), numbers.std().to_numpy()

    def standard(frame: pd.DataFrame) -> np.ndarray:
        return (frame[numbers.columns].astype(float).to_numpy() - centre) / spread

    truth, values = standard(clean), standard(damaged)
    risks = damaged.reindex(columns=numbers.columns + "_err", fill_value=0).to_numpy(float) / spread
    hurt = (np.isnan(values) | (risks > 0))[:rows]
    draws = standard(model.denoise(damaged.head(rows), draws=DRAWS)).reshape(DRAWS, *hurt.shape)
    estimates = {"riskdiff": draws.mean(axis=0)}
    if risks.any():
        estimates["One Gaussian"] = gaussian_means(values, risks, truth)
    else:
        # The imputers see the categories too, as the model does.
        levels = damaged.select_dtypes("category")
        codes = [pd.get_dummies(c, dtype=float).mask(c.isna(), axis=0) for _, c in levels.items()]
        seen = np.hstack([values, *codes])
        imputers = {
            "KNN": KNNImputer(n_neighbors=10),
            "Iterative": IterativeImputer(random_state=0),
        }
        for name, imputer in imputers.items():
            estimates[name] = imputer.fit_transform(seen)[:, : values.shape[1]]
    errors = {name: (guess[:rows] - truth[:rows])[hurt] for name, guess in estimates.items()}
    return {
        "90% coverage": f"{coverage(draws, truth[:rows])[hurt].mean():.1%}",
        **{f"RMSE: {name}": f"{np.sqrt(np.mean(e**2)):.3f}" for name, e in errors.items()},
    }


def meeting(table: pd.DataFrame, given: dict) -> pd.DataFrame:
    ((name, wish),) = given.items()
    return table[table[name].between(*wish) if isinstance(wish, tuple) else table[name] == wish]


def conditional_gaps(model: riskdiff.Model, clean: pd.DataFrame) -> dict[str, str]:
    """Return how far the other columns' means are, at worst, from those of the real rows."""
    gaps = {}
    for label, given in CONDITIONS.items():
        others = clean.select_dtypes("number").columns.difference(list(given))
        gap = model.sample(SAMPLES, given)[others].mean() - meeting(clean, given)[others].mean()
        gaps[f"Given `{label}`"] = f"{(gap / clean[others].std()).abs().max():.3f}"
    return gaps


@plain_text()
def draw_restored(model: riskdiff.Model, damaged: pd.DataFrame, clean: pd.DataFrame) -> None:
    panels = {
        "Noisy: all that riskdiff sees": (damaged, TRAINING),
        "Restored: its samples": (model.sample(len(clean)), GENERATED),
        "True: the rows before the noise": (clean, REAL),
    }
    figure, (axes,) = canvas(1, 3, size=(3.2, 2.9))
    for panel, (title, (rows, colour)) in zip(axes, panels.items(), strict=True):
        panel.scatter(rows["length"], rows["whole_weight"], s=4, color=colour, alpha=0.4, lw=0)
        panel.set(title=title, xlabel="length", xlim=(0, 0.95), ylim=(-0.7, 3))
    axes[0].set_ylabel("whole weight")
    publish(figure, "restored")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", help="for riskdiff.fit")
    parser.add_argument("--out", type=Path, default=Path("runs/denoising"))
    parser.add_argument("--rows", type=int, default=1000, help="rows to denoise in each case")
    parser.add_argument("--table", choices=TABLES, help="only this one")
    args = parser.parse_args()
    scores, gaps = [], []
    for table in [args.table] if args.table else TABLES:
        for damage, corruption in DAMAGES.items():
            damaged, clean = load(table, corruption)
            model = fitted(damaged, f"{table}-{corruption}", args)
            case = {"Table": table, "Damage": damage}
            scores.append(case | score(model, damaged, clean, args.rows))
            if table == "abalone":
                gaps.append(case | conditional_gaps(model, clean))
                if corruption == "rows":
                    draw_restored(model, damaged, clean)
    print_markdown(scores)
    print("The largest gap between a column's mean and the real rows', in standard deviations:\n")
    print_markdown(gaps)


if __name__ == "__main__":
    main()
