"""What the scripts share: running a sweep, and making pictures and tables."""

import io
import sys
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from riskdiff import cli
from riskdiff.evaluation.reports.runs import Run, read_runs
from riskdiff.runs.config import Composer
from riskdiff.runs.sweep.plan import plan_sweep


def run_sweep(experiment: str, *overrides: str) -> list[Run]:
    """Do what is missing of a sweep, and return its runs that have results, in its own order.

    The script's arguments are further overrides.
    """
    arguments = [f"experiment={experiment}", *overrides, *sys.argv[1:]]
    if status := cli.main(["train", "-m", *arguments]):
        sys.exit(status)
    jobs = plan_sweep(Composer(), arguments).jobs
    runs = {run.folder: run for run in read_runs(jobs[0].folder.parent)[0]}
    return [runs[job.folder] for job in jobs if job.result()]


def publish(figure: Figure, name: str) -> None:
    """Write docs/figures/NAME.png with a palette, which makes it several times smaller."""
    path, drawn = Path("docs/figures", f"{name}.png"), io.BytesIO()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(drawn, format="png")
    Image.open(drawn).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(path)
    print(path)


def print_markdown(lines: list[dict]) -> None:
    table = pd.DataFrame(lines).fillna("")
    for cells in (table.columns, ["---"] * table.shape[1], *table.to_numpy()):
        print(f"| {' | '.join(cells)} |")
    print()
