"""`riskdiff train`"""

import logging
import shlex
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections import Counter
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from riskdiff.errors import RiskdiffError
from riskdiff.runs.config.composer import GROUPS, Composer
from riskdiff.runs.config.locator import CONF, EXPERIMENTS
from riskdiff.runs.sweep.job import Job
from riskdiff.runs.sweep.launch import launch, outcome
from riskdiff.runs.sweep.plan import Sweep, plan_run, plan_sweep

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="KEY=VALUE",
        help="such as data=abalone trainer.max_steps=2000",
    )
    parser.add_argument(
        "-m", "--multirun", action="store_true", help="sweep every mix of KEY=A,B,... values"
    )
    parser.add_argument(
        "--config-dir", type=Path, metavar="DIR", help="a folder with options of your own"
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="print the config, or a sweep's jobs, and stop"
    )
    parser.formatter_class = RawDescriptionHelpFormatter
    parser.epilog = "groups:\n" + "\n".join(f"  {group:12}{_options(group)}" for group in GROUPS)


def run(args: Namespace) -> None:
    composer = Composer(args.config_dir)
    if args.multirun:
        sweep = plan_sweep(composer, args.overrides)
        if args.dry_run:
            print("\n".join(f"{job.name}  {job.label}: {outcome(job)}" for job in sweep.jobs))
        else:
            _run_sweep(sweep)
    else:
        job = plan_run(composer, args.overrides)
        if args.dry_run:
            print(job.as_yaml(), end="")
        else:
            _run_one(job)


def _options(group: str) -> str:
    folder = EXPERIMENTS if group == "experiment" else CONF / group
    return ", ".join(sorted(file.stem for file in folder.glob("*.yaml")))


def _run_one(job: Job) -> None:
    if job.has_results() and job.finished():
        log.info("This run is already done. To run it again, delete its folder.")
    else:
        from riskdiff.runs.sweep.run import run

        run(job)
    metrics = job.metrics()
    table = Table("metric", box=None)
    table.add_column("model", justify="right")
    table.add_column("clean rows", justify="right")
    for name, value in metrics.items():
        if not name.startswith("floor_"):
            floor = metrics.get(f"floor_{name}")
            table.add_row(Text(name), f"{value:.4g}", "" if floor is None else f"{floor:.4g}")
    Console().print(table)
    print(f"Run folder: {job.folder}")


def _run_sweep(sweep: Sweep) -> None:
    launch(sweep)
    counts = Counter(outcome(job) for job in sweep.jobs)
    folder = shlex.quote(str(sweep.folder))
    print(", ".join(f"{count} {status}" for status, count in sorted(counts.items())) + ".")
    print(f"Compare them with: riskdiff report {folder}")
    if any(sweep.folder.glob("*/wandb/offline-run-*")):
        print(f"W&B recorded offline. Upload with: wandb sync {folder}/*/wandb/latest-run")
    if failed := [job for job in sweep.jobs if not job.finished()]:
        lines = [
            f"  {job.label}: {job.record().get('message') or outcome(job)}\n    in {job.folder}"
            for job in failed
        ]
        summary = f"{len(failed)} of {len(sweep.jobs)} jobs failed. The same command retries them."
        raise RiskdiffError("\n".join([summary, *lines]))
