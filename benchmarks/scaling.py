"""How the time and peak memory of fit, sample and denoise grow with the table.

    python benchmarks/scaling.py [--small] [--only tenfold|million|wide]

Each figure is one real command in a fresh process, with default settings. The tables are generated:
a nonlinear function of four factors, with a tenth of the cells missing and a third noisy.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

SHORT = ["trainer.max_steps=20", "method.mixture_steps=10", "backbone.width=32", "sampler.steps=4"]


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


def write_table(path: Path, rows: int, columns: int) -> None:
    rng = np.random.default_rng(0)
    clean = np.tanh(rng.normal(size=(rows, 4)) @ rng.normal(size=(4, columns)) / 2)
    risk = 0.2 * (rng.random(clean.shape) < 1 / 3)
    values = np.where(rng.random(clean.shape) < 0.1, np.nan, rng.normal(clean, np.hypot(risk, 0.1)))
    table = pd.DataFrame(values.round(4)).add_prefix("x")
    table.join(pd.DataFrame(risk).add_prefix("x").add_suffix("_err")).to_csv(path, index=False)


def riskdiff(*arguments: object) -> Cost:
    command = [sys.executable, "-m", "riskdiff", *map(str, arguments)]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(command)}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(time.perf_counter() - start, usage.ru_maxrss * unit / 1e9)


def measure(rows: int, columns: int, overrides: list[str], denoise: bool) -> dict[str, Cost]:
    """Fit a table, sample as many rows, and perhaps denoise it."""
    with tempfile.TemporaryDirectory() as scratch:
        table, model, out = (Path(scratch, name) for name in ("table.csv", "model", "out.csv"))
        # In a process of its own, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_table, table, rows, columns).result()
        costs = {"fit": riskdiff("fit", table, "--out", model, *overrides)}
        costs["sample"] = riskdiff("sample", model, "-n", rows, "--out", out)
        if denoise:
            costs["denoise"] = riskdiff("denoise", model, table, "--out", out)
    return costs


def tenfold(rows: int, overrides: list[str]) -> None:
    usual, large = (measure(n, 8, overrides, denoise=True) for n in (rows, 10 * rows))
    for command in usual:
        for figure, unit, a, b in zip(
            ("time", "memory"), ("s", "GB"), usual[command], large[command], strict=True
        ):
            details = f"{a:.3g} {unit} for {rows:,} rows, {b:.3g} {unit} for {10 * rows:,}"
            print(f"{command}_tenfold_{figure}_ratio: {b / a:.2f} ({details})", flush=True)


def large(name: str, rows: int, columns: int, overrides: list[str]) -> None:
    for command, cost in measure(rows, columns, overrides, denoise=False).items():
        details = f"peak {cost.gigabytes:.2f} GB; {rows:,} rows, {columns} columns with errors"
        print(f"{command}_{name}_seconds: {cost.seconds:.0f} ({details})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="fewer rows and steps, to try it")
    parser.add_argument("--only", choices=["tenfold", "million", "wide"])
    args = parser.parse_args()
    shrink, overrides = (20, SHORT) if args.small else (1, [])
    if args.only in (None, "tenfold"):
        tenfold(4000 // shrink, overrides)
    if args.only in (None, "million"):
        large("million", 1_000_000 // shrink, 8, overrides)
    if args.only in (None, "wide"):
        large("wide", 4000 // shrink, 200, overrides)


if __name__ == "__main__":
    main()
