"""`riskdiff fit`: a table in, a saved model out."""

import tempfile
import warnings
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from typing import Any

from riskdiff.cli import options
from riskdiff.errors import InputError
from riskdiff.imports import lasting_imports


def add_arguments(parser: ArgumentParser) -> None:
    options.add_table(parser)
    parser.add_argument("overrides", nargs="*", default=[], help="such as method=xd")
    parser.add_argument("--out", type=Path, help="the folder to save the model as")
    parser.add_argument(
        "--noise", default="gaussian", help="gaussian (default), cauchy, laplace or student_t"
    )
    options.add_risk(parser)
    parser.add_argument("--schema", type=Path, help="column kinds and risk columns, as YAML")
    parser.add_argument(
        "--series",
        action="store_true",
        help="the file holds events (id, time, variable, value), or a row a visit",
    )
    parser.add_argument("--hours", type=float, help="the length of a series in hours")
    options.add_statics(parser)
    parser.add_argument(
        "--id", metavar="COL", help="the column that names the series (default: id)"
    )
    parser.add_argument(
        "--time", metavar="COL", help="the column of times or dates (default: time)"
    )
    parser.add_argument("--step", type=float, help="a step's width, in the times' unit or in days")
    parser.add_argument("--length", type=int, help="the number of steps")
    parser.add_argument(
        "--errors", choices=["stated", "learn"], help="learn a factor on each column's errors"
    )
    parser.add_argument("--blunders", action="store_true", help="a few cells are plain wrong")
    parser.add_argument("--weight", metavar="COL", help="how many of the population a row is")
    parser.add_argument("--repeats", metavar="COL", help="rows that share it measure one object")
    parser.add_argument(
        "--ensemble", type=int, metavar="M", help="such as 20, for intervals: summary needs it"
    )
    options.add_cut(parser)
    parser.add_argument("--minutes", type=float, help="about the longest that training may take")
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="show what was understood and write the schema, without training",
    )
    options.add_seed(parser)
    options.add_device(parser)


def run(args: Namespace) -> None:
    if not (args.out or args.dry_run):
        raise InputError("Name the folder to save the model as, with --out.")
    with lasting_imports():
        from riskdiff.api.arguments import (
            ErrorOptions,
            SeriesOptions,
            array_arguments,
            configure,
            data_arguments,
            frame_with_risks,
        )
        from riskdiff.arrays.recognising import holds_arrays
        from riskdiff.tables.reader import reading_in

        # Before the slowest imports, so that a mistake in an option or the file is reported soon.
        errors = {name: getattr(args, name) for name in ErrorOptions.__annotations__}
        shape: Any = {name: getattr(args, name) for name in SeriesOptions.__annotations__}
        basics = args.noise, args.seed, args.overrides, args.schema, args.series, args.hours
        arrays, reading = holds_arrays(args.table), reading_in(vars(args))
        cfg = configure(*basics, shape, arrays, **errors)
        if arrays:
            tables = array_arguments(cfg, args.table, args.risk, reading)
        else:
            frame = frame_with_risks(args.table, args.risk, **reading_in(cfg.data) | reading)
            tables = data_arguments(frame, args.statics, reading)

        from riskdiff import store
        from riskdiff.api.fitting import learn, use_machine
        from riskdiff.api.resuming import checkpoint_beside
        from riskdiff.models import AutoregressiveModel
        from riskdiff.runs import config

    use_machine(cfg, args.device, args.minutes)
    if args.out:
        store.check_destination(args.out)
    pieces = config.build(cfg, rejoin=True, **tables)
    data: Any = pieces.data
    print(f"{args.table}:" if arrays else f"{args.table}: {len(frame):,} rows")
    _print_table(data.summary())
    if clock := getattr(data.splits.codec, "clock", None):
        step = "" if clock.unit == "month" else f"--step {clock.step:.10g} "  # It counts in days.
        print(f"The grid has {clock} ({step}--length {clock.steps}).")
    if isinstance(pieces.method.model, AutoregressiveModel):
        print("The model is autoregressive. For a diffusion, add method=posterior_diffusion.")
    if rules := getattr(data.splits.codec, "rules", None):
        print("Rules that samples will keep:", *rules, sep="\n  ")
    if args.dry_run:
        _write_schema(getattr(data.splits.codec, "schema", None), args.out)
        return
    with checkpoint_beside(args.out, cfg, data.splits) as checkpoint:
        if checkpoint.exists():
            print(f"Going on from {checkpoint.name}.")
        model = learn(cfg, pieces, partial(_save, folder=args.out), checkpoint)
    try:
        model.save(args.out)
    except OSError as error:
        warnings.warn(f"The report could not be saved: {error}.", stacklevel=1)
    report = args.out / store.REPORT
    advice = f" See {report} for how well it fits." if report.exists() else ""
    print(f"Saved the model as {args.out}.{advice}")


def _save(model: Any, folder: Path) -> None:
    """If the folder's disk has filled up during training, try the temporary one."""
    try:
        model.save(folder)
    except (InputError, OSError) as error:
        try:
            model.save(spare := tempfile.mkdtemp(prefix="riskdiff-model-"))
        except (InputError, OSError):
            raise error from None  # The folder that the user named is the one to hear about.
        raise InputError(f"{str(error).rstrip('.')}. The model is saved as {spare}.") from None


def _write_schema(schema: Any, folder: Path | None) -> None:
    from riskdiff import store

    if schema is None:
        print("Nothing was trained.")
    elif folder is None:
        print("Nothing was trained. To get the schema as a file, name a folder with --out.")
    else:
        path = store.save_schema(folder, schema)
        print(f"Nothing was trained. To correct a column, edit {path} and pass it as --schema.")


def _print_table(table: Any) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    shown = Table(*(Column(name, overflow="fold") for name in table.columns), box=None)
    for row in table.itertuples(index=False):
        shown.add_row(*map(str, row))
    console = Console(markup=False, emoji=False, highlight=False)
    console.width = console.width if console.is_terminal else 200
    console.print(shown)
