"""`riskdiff train`"""

import logging
import shlex
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from riskdiff.errors import RiskdiffError
from riskdiff.runs.config.composer import GROUPS, Composer
from riskdiff.runs.config.locator import CONF, EXPERIMENTS
from riskdiff.runs.sweep.job import Job
from riskdiff.runs.sweep.launch import launch
from riskdiff.runs.sweep.plan import Sweep, empty_sweep, plan_run, plan_sweep
from riskdiff.runs.training.launchers import is_first_rank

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
    if args.multirun and (sweep := empty_sweep(composer, args.overrides)).is_search:
        _search(sweep, args)
    elif args.multirun:
        sweep = plan_sweep(composer, args.overrides)
        if args.dry_run:
            _list(sweep.jobs)
        else:
            launch(sweep)
            summarise(sweep.jobs, sweep.folder)
    else:
        job = plan_run(composer, args.overrides)
        if args.dry_run:
            print(job.as_yaml(), end="")
        else:
            _run_one(job)


def _options(group: str) -> str:
    folder = EXPERIMENTS if group == "experiment" else CONF / group
    return ", ".join(sorted(file.stem for file in folder.glob("*.yaml")))


def _list(jobs: Sequence[Job]) -> None:
    for job in jobs:
        print(f"{job.name}  {job.label}: {job.outcome()}")


def _run_one(job: Job) -> None:
    if job.has_results() and job.finished():
        log.info("This run is already done. To run it again, delete its folder.")
    else:
        from riskdiff.runs.sweep.run import run

        run(job)
    if is_first_rank(job.config["trainer"]):
        print_metrics(job)


def _search(sweep: Sweep, args: Namespace) -> None:
    from riskdiff.runs.sweep.search import BEST, Search

    search = Search(sweep, args.overrides)
    if args.dry_run:
        print("\n".join(f"{key}: {distribution}" for key, distribution in search.space.items()))
        _list(search.jobs)
        print(f"{len(search.trials)} of {search.options.n_trials} trials have been asked for.")
        return
    search.run()
    if best := search.best():
        found = " ".join(f"{key}={value}" for key, value in best.params.items())
        print(f"The best {search.objective} is {search.value(best):.5g}, with {found}.")
        print(f"Its overrides are in {sweep.folder / BEST}.")
    summarise(search.jobs, sweep.folder)


def print_metrics(job: Job) -> None:
    metrics = job.metrics()
    table = Table("metric", box=None)
    table.add_column("model", justify="right")
    table.add_column("clean rows", justify="right")
    for name, value in metrics.items():
        if not name.startswith("floor_"):
            floor = metrics.get(f"floor_{name}")
            table.add_row(
                Text(name),
                f"{value:.{7 if isinstance(value, int) else 4}g}",
                "" if floor is None else f"{floor:.4g}",
            )
    Console().print(table)
    print(f"Run folder: {job.folder}")


def summarise(jobs: Sequence[Job], folder: Path) -> None:
    """Count the outcomes, and raise if a job failed."""
    counts, quoted = Counter(job.outcome() for job in jobs), shlex.quote(str(folder))
    print(", ".join(f"{count} {status}" for status, count in sorted(counts.items())) + ".")
    print(f"Compare them with: riskdiff report {quoted}")
    if any(folder.glob("*/wandb/offline-run-*")):
        print(f"W&B recorded offline. Upload with: wandb sync {quoted}/*/wandb/latest-run")
    if failed := [job for job in jobs if not job.finished() and job.outcome() != "twin"]:
        lines = [
            f"  {job.label}: {job.record().get('message') or job.outcome()}\n    in {job.folder}"
            for job in failed
        ]
        summary = f"{len(failed)} of {len(jobs)} jobs failed. The same command retries them."
        raise RiskdiffError("\n".join([summary, *lines]))
