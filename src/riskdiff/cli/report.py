"""`riskdiff report`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="a sweep's folder; the report is written there")


def run(args: Namespace) -> None:
    from riskdiff.evaluation.reports.sweep import write_report

    print(write_report(args.folder))
