"""Estimates beside the field's own tools: R's metafor and NADA.

python benchmarks/field_tools.py [--rscript Rscript] [--studies 10] [--out runs/field_tools]

For R: micromamba create -p r -c conda-forge r-base=4.4 r-metafor r-metadat r-nada r-jsonlite

The public tables come from those packages, and are left in `--out` with their summaries. Among the
simulated hospitals, large ones have low rates and small errors, which metafor takes as unrelated.
"""

import argparse
import json
import subprocess
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import riskdiff
from riskdiff.progress import hidden


def simulate(folder: Path, studies: int) -> None:
    rng = np.random.default_rng(0)
    x, errors = rng.normal(size=100), rng.uniform(0.2, 0.6, (2, 100))
    x, y = np.array([x, 1 + 2 * x + rng.normal(size=100)]) + errors * rng.normal(size=(2, 100))
    line = pd.DataFrame({"x": x, "x_err": errors[0], "y": y, "y_err": errors[1]})
    line.to_csv(folder / "line.csv", index=False)
    for old in folder.glob("hospitals*.csv"):
        old.unlink()
    for study in range(studies):
        size, own, noise = rng.normal(size=(3, 200))
        error = np.exp(-0.6 * size)
        table = pd.DataFrame({"x": -0.8 * size + 0.6 * own + error * noise, "x_err": error})
        table.to_csv(folder / f"hospitals{study}.csv", index=False)


def ours(file: Path) -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore"), hidden():
        # A table's estimates come from the ensemble alone, so the other stages are cut short.
        model = riskdiff.fit(file, ensemble=20, overrides=["trainer.max_steps=1"])
        if not file.stem.startswith("hospitals"):
            model.summary(
                file, file.with_suffix(""), formula="y ~ x" if file.stem == "line" else None
            )
        if file.stem == "line":
            return model.regress("y ~ x").rename({"x": "slope"})
        return model.estimate(
            lambda rows: rows.iloc[:, 0].agg(["mean", "median", "std"]).rename({"std": "tau"})
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--studies", type=int, default=10)
    parser.add_argument("--out", type=Path, default=Path("runs/field_tools"))
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    simulate(args.out, args.studies)
    command = [args.rscript, str(Path(__file__).with_suffix(".R")), str(args.out)]
    said = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    print(", ".join(f"{name} {version}" for name, version in said["versions"].items()))

    theirs = pd.DataFrame(said["found"]).set_index(["case", "quantity"])
    cases = theirs.index.unique("case")
    both = theirs.add_prefix("their_").join(
        pd.concat(
            {case: ours(args.out / f"{case}.csv") for case in cases}, names=theirs.index.names
        )
    )
    both["difference"] = (both["estimate"] - both["their_estimate"]) / both["their_error"]
    simulated = both.index.get_level_values("case").str.startswith("hospitals")
    print(both[~simulated].round(3).to_string())
    each = both[simulated]
    for tool, estimate, covers in (
        (
            "metafor",
            each["their_estimate"],
            each["their_estimate"].abs() < 1.96 * each["their_error"],
        ),
        ("riskdiff", each["estimate"], each["low"] * each["high"] < 0),
    ):
        print(f"Hospitals, whose mean is 0: {tool} has {estimate.mean():.2f} on average,", end=" ")
        print(f"and covers in {covers.sum()} of {len(each)} studies.")


if __name__ == "__main__":
    main()
