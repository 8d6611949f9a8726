"""How quality, time and peak memory grow with the table.

    python benchmarks/scaling.py [--small] [--rows 4000 40000 ...] [--clean] [--out runs/scaling]

Each figure is one real command in a fresh process, with default settings. The table is generated:
two categories of 12 levels, and six numbers that are a nonlinear function of three factors, which
each pair of levels shifts. A tenth of the cells are missing, and a third of the numbers noisy.
`auc` tells samples from 10,000 new clean rows. Results stay in --out.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

ROWS = [4000, 40_000, 1_000_000]
LEVELS, SCORED, MOST_DENOISED = 12, 10_000, 40_000
SHORT = ["trainer.max_steps=20", "method.mixture_steps=10", "backbone.width=32", "sampler.steps=4"]


def clean_rows(rows: int, seed: int) -> pd.DataFrame:
    law, rng = np.random.default_rng(0), np.random.default_rng(seed)
    pairs = rng.choice(LEVELS**2, rows, p=law.dirichlet(np.ones(LEVELS**2)))
    factors = law.normal(size=(LEVELS**2, 3))[pairs] + 0.3 * rng.normal(size=(rows, 3))
    numbers = np.sin(factors @ law.normal(size=(3, 6))) + 0.05 * rng.normal(size=(rows, 6))
    a, b = np.array(list("abcdefghijkl"))[np.array(np.divmod(pairs, LEVELS))]
    return pd.DataFrame(numbers.round(4)).add_prefix("x").assign(a=a, b=b)


def damaged(table: pd.DataFrame) -> pd.DataFrame:
    rows, rng = len(table), np.random.default_rng(2)
    numbers = table.columns[:-2]
    risk = 0.2 * (rng.random((rows, len(numbers))) < 1 / 3)
    table[numbers] = rng.normal(table[numbers], risk).round(4)
    table = table.mask(rng.random(table.shape) < 0.1)
    return table.join(pd.DataFrame(risk, columns=numbers + "_err"))


def write_table(path: Path, rows: int, clean: bool) -> None:
    table = clean_rows(rows, seed=1)
    (table if clean else damaged(table)).to_csv(path, index=False)


def auc(samples: Path) -> float:
    from riskdiff.evaluation.metrics import DetectorAUC
    from riskdiff.evaluation.metrics.space import Space

    space = Space(real := clean_rows(SCORED, seed=3))
    return DetectorAUC().between(space(pd.read_csv(samples, nrows=SCORED)), space(real))


def riskdiff(name: str, *arguments: object) -> dict[str, float]:
    command = [sys.executable, "-m", "riskdiff", name, *map(str, arguments)]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(command)}")
    return {
        f"{name}_s": time.perf_counter() - start,
        f"{name}_cpu_s": usage.ru_utime + usage.ru_stime,
        f"{name}_gb": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9,
    }


def measure(rows: int, overrides: list[str], clean: bool = False) -> dict[str, float]:
    """Fit a table, sample as many rows, and denoise it unless it is large."""
    # The pool does the work of this script, since a child's peak memory starts from its parent's.
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1) as pool:
        table, model, out = (Path(scratch, name) for name in ("table.csv", "model", "out.csv"))
        pool.submit(write_table, table, rows, clean).result()
        found = riskdiff("fit", table, "--out", model, *overrides)
        found |= riskdiff("sample", model, "-n", max(rows, SCORED), "--out", out)
        found["auc"] = pool.submit(auc, out).result()
        if rows <= MOST_DENOISED and not clean:
            found |= riskdiff("denoise", model, table, "--out", out)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--small", action="store_true", help="fewer rows and steps, to try it")
    parser.add_argument("--rows", type=int, nargs="+", default=ROWS)
    parser.add_argument("--clean", action="store_true", help="no damage, to see what it costs")
    parser.add_argument("--out", type=Path, default=Path("runs/scaling"))
    args = parser.parse_args()
    if args.small:
        print(measure(200, SHORT))
        return
    args.out.mkdir(parents=True, exist_ok=True)
    results = {}
    for rows in args.rows:
        if not (path := args.out / f"{rows}{'-clean' * args.clean}.json").exists():
            path.write_text(json.dumps(measure(rows, [], args.clean)))
        results[rows] = json.loads(path.read_text())
    print(pd.DataFrame(results).to_string(float_format="{:.3f}".format, na_rep=""))


if __name__ == "__main__":
    main()
