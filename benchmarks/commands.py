"""The time of whole commands, in units of T, the time of `python -c "import torch, pandas"`.

    python benchmarks/commands.py [--out runs/commands] [--rounds 3] [--cpu] [--small]

Each command runs in a fresh process, with default settings. `fit` gets 4,000 rows of three
correlated normals, with errors as wide as they are. The others use two models of Abalone, which
stay in --out, so a second run only times the commands. Delete the folder after changing a model.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from riskdiff.data.corruption import CellNoise
from riskdiff.observation.noise import Gaussian
from riskdiff.runs.config import compose, make
from riskdiff.seeds import seeded

SHORT = ["trainer.max_steps=20", "method.mixture_steps=10"]
IMPORTS = [sys.executable, "-c", "import torch, pandas"]
RISKDIFF = [sys.executable, "-m", "riskdiff"]
MISTYPED = "fit clean.csv --ouy model"


def normals() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    truth = rng.multivariate_normal(np.zeros(3), 0.8 + 0.2 * np.eye(3), 4000)
    risk = rng.uniform(0.5, 1.5, truth.shape)
    names = ["x", "y", "z", "x_err", "y_err", "z_err"]
    return pd.DataFrame(np.hstack([rng.normal(truth, risk), risk]), columns=names)


def prepare(folder: Path, copies: int, overrides: list[str]) -> int:
    """Fit the clean and a noisy table. Return the rows of a longer one, with noise of its own."""
    clean = make(compose(["data=abalone"]).data).load()
    noise = CellNoise(noise=Gaussian(), share=0.5, level=0.5, spread=0.6)
    with seeded(0, "corruption"):
        long = noise(pd.concat([clean] * copies, ignore_index=True))
        tables = {"clean": clean, "noisy": noise(clean), "long": long, "normals": normals()}
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    for name in ("clean", "noisy"):
        if not (folder / name).exists():
            fit = [*RISKDIFF, "fit", f"{name}.csv", "--out", name, *overrides]
            subprocess.run(fit, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return len(long)


def seconds(command: list[str], folder: Path, cpu: bool) -> float:
    start, before = time.perf_counter(), os.times()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode != (2 if "--ouy" in command else 0):
        sys.exit(f"Failed: {' '.join(command)}\n{done.stderr}")
    after = os.times()
    used = sum(after[2:4]) - sum(before[2:4])  # by the children, as user and as system
    return used if cpu else time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--out", type=Path, default=Path("runs/commands"))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cpu", action="store_true", help="count CPU time, on a busy machine")
    parser.add_argument("--small", action="store_true", help="fewer rows and steps, to try it")
    args = parser.parse_args()
    folder, rounds = (args.out / "small", 1) if args.small else (args.out, args.rounds)
    rows = prepare(folder, *((1, SHORT) if args.small else (10, [])))
    many, short = (4000, " ".join(SHORT)) if args.small else (400_000, "")
    cases = {
        "--help": ("--help", 0.3),
        "train --help": ("train --help", 0.3),
        "a mistyped option": (MISTYPED, 0.3),
        "10 samples": ("sample clean -n 10 --out out.csv", 1.4),
        f"{many:,} samples": (f"sample clean -n {many} --out out.csv", 5),
        f"denoising {rows:,} rows": ("denoise noisy long.csv --out out.csv", 6),
        "fitting three noisy columns": (f"fit normals.csv --out normals {short}", 8),
    }
    commands = [[*RISKDIFF, *words.split()] for words, _ in cases.values()]

    seconds(commands[3], folder, args.cpu)  # The first import also reads the disk.
    # T is timed before each command, so that a drift in the machine's speed reaches both.
    times = [
        [[seconds(each, folder, args.cpu) for each in (IMPORTS, command)] for command in commands]
        for _ in range(rounds)
    ]
    unit = statistics.median(pair[0] for one_round in times for pair in one_round)
    print(f"T: {unit:.2f} s of {'CPU' if args.cpu else 'wall'} time. Medians of {rounds}:")
    for (name, (_, target)), pairs in zip(cases.items(), zip(*times, strict=True), strict=True):
        took = statistics.median(pair[1] for pair in pairs)
        print(f"{name}: {took / unit:.2f} T ({took:.2f} s; the target is {target} T)")


if __name__ == "__main__":
    main()
