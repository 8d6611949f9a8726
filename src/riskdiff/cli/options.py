"""Options that several commands share."""

from argparse import Action, ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from riskdiff.errors import InputError


def add_table(parser: ArgumentParser, optional: str = "") -> None:
    """`optional` is the help for a table that may be left out."""
    formats = (
        "text, Parquet, Excel, Stata, SPSS, SAS, FITS, VOTable or ECSV; "
        "or arrays as .npz, .npy, FITS or a folder of images"
    )
    parser.add_argument(
        "table", type=Path, nargs="?" if optional else None, help=optional or formats
    )
    parser.add_argument(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="'.' or ',', where the file does not show which",
    )
    parser.add_argument(
        "--header-line",
        type=int,
        metavar="N",
        help="the line with the column names, counted from 1, where it is not found",
    )
    parser.add_argument(
        "--no-header", action="store_true", help="the file has no names: use column1, column2, ..."
    )
    parser.add_argument("--encoding", help="of text that is not UTF-8, such as cp1252")
    parser.add_argument("--sheet", help="a sheet or table in the file, by name or number from 1")


def add_model(
    parser: ArgumentParser,
    out: str = "the file to write: .csv, .tsv, .parquet, .xlsx or .ecsv; for arrays, .npz",
    statics: bool = True,
) -> None:
    parser.add_argument("model", type=Path, help="a folder saved by fit, or a run's model/")
    parser.add_argument("--out", type=Path, required=True, help=out)
    if statics:
        parser.add_argument(
            "--statics-out",
            type=Path,
            metavar="FILE",
            help="the file to write series' attributes to",
        )
    parser.add_argument(
        "--trust", action="store_true", help="let the model run code from outside riskdiff"
    )
    parser.add_argument(
        "--config-dir", type=Path, metavar="DIR", help="with --trust, where that code is"
    )


class _Cuts(Action):
    """Gathers each COLUMN=LOW:HIGH into a dict."""

    def __call__(self, parser: ArgumentParser, args: Namespace, text: Any, *_: Any) -> None:
        name, _sign, ends = text.rpartition("=")
        if not name or name.strip() in (args.cut or {}):
            parser.error(f"--cut {text} must have the form COLUMN=LOW:HIGH, once for a column.")
        args.cut = (args.cut or {}) | {name.strip(): ends.strip()}


def add_cut(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--cut",
        action=_Cuts,
        metavar="COLUMN=LOW:HIGH",
        help="rows are listed only if measured in this range, such as flux=1: (repeatable)",
    )


def add_risk(parser: ArgumentParser) -> None:
    parser.add_argument("--risk", type=float, help="the error of each cell, if arrays state none")


def add_statics(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--statics",
        type=Path,
        metavar="FILE",
        help="the series' attributes, with a row for each id",
    )


def add_above(parser: ArgumentParser, help: str) -> None:
    parser.add_argument("--above", action="append", default=[], metavar="COLUMN=VALUE", help=help)


def above(args: Namespace) -> dict[Any, float]:
    found = {}
    for text in args.above:
        name, _, value = text.rpartition("=")
        if not name or name in found:
            raise InputError(f"--above takes one COLUMN=VALUE for a column, not {text!r}.")
        found[name] = number("--above", value)
    return found


def number(flag: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{flag} needs a number, not {text!r}.") from None


def add_seed(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0, help="default: 0")


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--device", help="cpu, cuda or such as cuda:1 (default: a GPU if there is one)"
    )


def read_inputs(args: Namespace) -> tuple[Any, Any]:
    """Return the table, and the statics if there are any."""
    from riskdiff.api.arguments import frame_with_risks, statics_frame
    from riskdiff.arrays.recognising import holds_arrays
    from riskdiff.tables.reader import reading_in

    if holds_arrays(args.table):  # They are read once the model has told their shape.
        return args.table, args.statics
    reading: Any = reading_in(vars(args))
    table = frame_with_risks(args.table, getattr(args, "risk", None), **reading)
    return table, statics_frame(args.statics, reading)


def check_out(args: Namespace, *inputs: Path | None) -> None:
    """Refuse to write over an input, or over a part of the model."""
    parts = [*args.model.glob("*.json"), *args.model.glob("*.yaml"), *args.model.glob("weights.*")]
    taken = {path.resolve() for path in [*inputs, *parts] if path}
    for flag, path in (("--out", args.out), ("--statics-out", getattr(args, "statics_out", None))):
        if path and path.resolve() in taken:
            raise InputError(f"{flag} {path} would overwrite an input. Choose another name.")
        if path and flag != "--out" and path.resolve() == args.out.resolve():
            raise InputError("--out and --statics-out must name different files.")
