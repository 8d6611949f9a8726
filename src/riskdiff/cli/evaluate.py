"""`riskdiff evaluate`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from riskdiff.cli.train import print_metrics, summarise
from riskdiff.runs.sweep.launch import announce, start
from riskdiff.runs.sweep.rescoring import plan_rescoring


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="one run's folder, or a sweep's")
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="KEY=VALUE",
        help="of sampler, samples, metrics or hydra/launcher, such as samples=20000 sampler=ode",
    )
    parser.add_argument(
        "--config-dir", type=Path, metavar="DIR", help="default: the one that each run trained with"
    )


def run(args: Namespace) -> None:
    sweep = plan_rescoring(args.folder, args.overrides, args.config_dir)
    job = sweep.jobs[0]
    if job.folder == args.folder.absolute() and len(sweep.jobs) == 1 and sweep.is_local:
        from riskdiff.runs.sweep.run import run

        run(job)
        print_metrics(job)
    else:
        announce(start(sweep, sweep.jobs), len(sweep.jobs))
        summarise(sweep.jobs, sweep.folder)
