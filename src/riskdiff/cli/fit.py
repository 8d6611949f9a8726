"""`riskdiff fit`: a table in, a saved model out."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from riskdiff.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    options.add_table(parser)
    parser.add_argument("overrides", nargs="*", default=[], help="such as method=xd")
    parser.add_argument("--out", type=Path, required=True, help="the folder to save the model as")
    parser.add_argument(
        "--noise", default="gaussian", help="gaussian (default), cauchy, laplace or student_t"
    )
    parser.add_argument("--schema", type=Path, help="column kinds and risk columns, as YAML")
    parser.add_argument(
        "--series", action="store_true", help="the file holds events: id, time, variable, value"
    )
    parser.add_argument("--hours", type=float, help="the length of a series (default: 48)")
    options.add_seed(parser)


def run(args: Namespace) -> None:
    from riskdiff.api.arguments import configure
    from riskdiff.tables.reader import read_table, reading_in

    # Before torch is imported, so that a mistake in an option or the file is reported at once.
    cfg = configure(args.noise, args.seed, args.overrides, args.schema, args.series, args.hours)
    frame = read_table(args.table, **reading_in(cfg.data) | reading_in(vars(args)))

    from riskdiff import store
    from riskdiff.api.fitting import learn
    from riskdiff.runs import config

    store.check_destination(args.out)
    pieces = config.build(cfg, rejoin=True, frame=frame)
    data: Any = pieces.data
    print(f"{args.table}: {len(frame):,} rows")
    _print_table(data.summary())
    learn(cfg, pieces).save(args.out)
    print(f"Saved the model as {args.out}. See {args.out / store.REPORT} for how well it fits.")


def _print_table(table: Any) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    shown = Table(*(Column(name, overflow="fold") for name in table.columns), box=None)
    for row in table.itertuples(index=False):
        shown.add_row(*map(str, row))
    console = Console(markup=False, emoji=False, highlight=False)
    console.width = console.width if console.is_terminal else 200
    console.print(shown)
