"""How the CPU time of `denoise` grows with the columns, for 20 rows and without start-up.

    python benchmarks/wide.py [--columns 100 1000] [--out runs/wide]

The table has 2,000 rows of smooth measurements of ten factors. A tenth of the cells are missing,
and a third noisy. The fit is cut short, which leaves the networks their size. Models stay in --out.
"""

import argparse
import statistics
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import riskdiff

ROWS, DENOISED, FACTORS = 2000, 20, 10


def table(columns: int) -> pd.DataFrame:
    rng, shape = np.random.default_rng(0), (ROWS, columns)
    signal = rng.normal(size=(ROWS, FACTORS)) @ rng.normal(size=(FACTORS, columns)) / FACTORS**0.5
    risk = 0.3 * (rng.random(shape) < 1 / 3)
    values = pd.DataFrame(rng.normal(rng.normal(signal, 0.3), risk)).add_prefix("x")
    errors = pd.DataFrame(risk, columns=values.columns + "_err")
    return values.mask(rng.random(shape) < 0.1).join(errors)


def seconds(columns: int, out: Path) -> float:
    rows, folder, times = table(columns), out / str(columns), []
    if not folder.exists():
        riskdiff.fit(rows, overrides=["trainer.max_steps=12"]).save(folder)
    model = riskdiff.load(folder)
    for _ in range(3):
        start = time.process_time()
        model.denoise(rows.head(DENOISED))
        times.append(time.process_time() - start)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--columns", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--out", type=Path, default=Path("runs/wide"))
    args = parser.parse_args()
    with warnings.catch_warnings(action="ignore"):
        times = {columns: seconds(columns, args.out) for columns in args.columns}
    for columns, took in times.items():
        print(f"{columns:,} columns: {took:.2f} s, {took / times[args.columns[0]]:.1f} times")


if __name__ == "__main__":
    main()
