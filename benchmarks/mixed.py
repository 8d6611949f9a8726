"""riskdiff beside TabularARGN and miceforest, on real mixed tables. Needs the `peers` extra.

python benchmarks/mixed.py [--table adult ...] [--damage clean ...] [--tool riskdiff ...]

Each tool sees 70% of a table, clean or damaged, and runs at its defaults on one thread. Its
samples are scored against the clean rows, and so is its filling of the gaps. What a tool wrote
stays in --out, so a second command does only what is missing. Delete a case's folder to redo it.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from riskdiff.data.corruption import CellNoise, Missing
from riskdiff.evaluation.metrics import DetectorAUC, NearTrain
from riskdiff.evaluation.metrics.columns import column_metrics
from riskdiff.evaluation.metrics.space import Space
from riskdiff.observation.noise import Gaussian
from riskdiff.runs.config import compose, make
from riskdiff.seeds import seeded

TABLES = ["adult", "shoppers", "magic", "mushroom"]
DAMAGES = {
    "clean": lambda clean: clean,
    "missing30": Missing(0.3),
    "noisy": CellNoise(noise=Gaussian(), share=0.5, level=0.5, spread=0.6),
}
TOOLS = ["real", "riskdiff", "argn", "miceforest"]
"""`real` scores the clean training rows in place of samples."""
FILLED = [("adult", "missing30"), ("shoppers", "missing30")]


def applies(table: str, damage: str, tool: str) -> bool:
    if tool == "riskdiff":
        return (table, damage) != ("mushroom", "noisy")  # It has no numbers.
    return (table, damage) in FILLED if tool == "miceforest" else damage == "clean"


@cache
def split(table: str) -> tuple[pd.DataFrame, pd.DataFrame, str]:
    """Return the training rows, the held-out rows and the column to predict."""
    data = make(compose([f"data={table}"]).data)
    rows = data.load()
    rows, cut = rows.iloc[np.random.default_rng(0).permutation(len(rows))], int(0.7 * len(rows))
    return rows[:cut].reset_index(drop=True), rows[cut:].reset_index(drop=True), data.utility_target


def steps(table: str, damage: str, tool: str, args: argparse.Namespace) -> dict[str, list]:
    """Return each thing that the tool writes, with the command that writes it."""
    if tool == "riskdiff":
        ours = [sys.executable, "-m", "riskdiff"]
        commands = {
            "model": [*ours, "fit", "table.parquet", *args.overrides, "--out", "model"],
            "samples.parquet": [
                *ours,
                "sample",
                "model",
                "-n",
                args.samples,
                "--out",
                "samples.parquet",
            ],
        }
        if (table, damage) in FILLED:
            commands["filled.parquet"] = [
                *ours,
                "denoise",
                "model",
                "table.parquet",
                "--out",
                "filled.parquet",
            ]
        return commands
    written = {"argn": "samples.parquet", "miceforest": "filled.parquet"}.get(tool)
    peers = [args.peer_python.absolute(), Path(__file__).resolve().with_name("mixed_peers.py")]
    return {written: [*peers, tool, "table.parquet", written, args.samples]} if written else {}


def cpu_seconds(command: list, folder: Path) -> float:
    """Run a command on one thread. Its imports count too."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with (folder / "log.txt").open("a") as log:
        options = {"cwd": folder, "env": os.environ | {"OMP_NUM_THREADS": "1"}, "stdout": log}
        if subprocess.run([str(word) for word in command], stderr=log, **options).returncode:
            sys.exit(f"The command failed. See {log.name}.")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def score_samples(samples: pd.DataFrame, table: str) -> dict[str, float]:
    """Shapes and trends are measured against the clean training rows, as is usual."""
    train, held_out, target = split(table)
    space = Space(held_out)
    made, real = space(samples), space(held_out)
    return {
        "auc": DetectorAUC().between(made[: len(real)], real),
        **column_metrics(samples, train),
        "utility": column_metrics(samples[: len(train)], held_out, target)["utility"],
        "near_train": NearTrain(space(train)).between(made, real),
    }


def score_filling(filled: pd.DataFrame, damaged: pd.DataFrame, clean: pd.DataFrame) -> dict:
    """The RMSE of the missing numbers in standard deviations, and the share of levels got right."""
    numbers, levels = clean.select_dtypes("number"), clean.select_dtypes(exclude="number")
    errors = (filled[numbers.columns].astype(float) - numbers) / numbers.std()
    right = filled[levels.columns].astype(str) == levels.astype(str)
    missed, hits = (each.to_numpy()[damaged[each.columns].isna()] for each in (errors, right))
    return {"rmse": float(np.sqrt(np.mean(missed**2))), "accuracy": float(hits.mean())}


def run(table: str, damage: str, tool: str, args: argparse.Namespace) -> dict[str, float]:
    folder = args.out / f"{table}-{damage}-{tool}"
    scores, timings = folder / "scores.json", folder / "seconds.json"
    if not scores.exists():
        folder.mkdir(parents=True, exist_ok=True)
        train = split(table)[0]
        with seeded(0, "corruption"):
            damaged = DAMAGES[damage](train)
        damaged.to_parquet(folder / "table.parquet")
        seconds = json.loads(timings.read_text()) if timings.exists() else {}
        for written, command in steps(table, damage, tool, args).items():
            if written not in seconds:
                seconds[written] = cpu_seconds(command, folder)
                timings.write_text(json.dumps(seconds))
        found = {}
        if tool == "real":
            found = score_samples(train, table)
            found |= column_metrics(split(table)[1], train)  # Against themselves they would get 0.
            del found["near_train"]
        if "samples.parquet" in seconds:
            found |= score_samples(pd.read_parquet(folder / "samples.parquet"), table)
            found["sample_cpu_s"] = seconds.get("model", 0) + seconds["samples.parquet"]
        if "filled.parquet" in seconds:
            found |= score_filling(pd.read_parquet(folder / "filled.parquet"), damaged, train)
            found["fill_cpu_s"] = seconds.get("model", 0) + seconds["filled.parquet"]
        scores.write_text(json.dumps(found, indent=1))
    return json.loads(scores.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for name, choices in {"table": TABLES, "damage": list(DAMAGES), "tool": TOOLS}.items():
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=choices)
    parser.add_argument("--out", type=Path, default=Path("runs/mixed"))
    parser.add_argument("--samples", type=int, default=25_000)
    parser.add_argument(
        "--peer-python",
        type=Path,
        default=Path(sys.executable),
        help="if the peers have their own environment",
    )
    parser.add_argument(
        "--overrides", nargs="+", default=[], help="for `riskdiff fit`; use another --out"
    )
    args = parser.parse_args()
    results = {}
    for case in product(args.table, args.damage, args.tool):
        if applies(*case):
            print(*case, file=sys.stderr, flush=True)
            results[case] = run(*case, args)
    print(pd.DataFrame(results).T.to_string(float_format="{:.3f}".format, na_rep=""))


if __name__ == "__main__":
    main()
