"""`riskdiff sample`: a saved model in, clean rows out."""

from argparse import ArgumentParser, Namespace

from riskdiff.cli import options
from riskdiff.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("-n", type=int, default=1000, help="rows, or series (default: 1000)")
    parser.add_argument(
        "--given",
        action="append",
        default=[],
        metavar="COLUMN=VALUE",
        help="a condition, such as sex=F, rings=10:15 or rings=20: (repeatable)",
    )
    options.add_seed(parser)


def run(args: Namespace) -> None:
    given = _conditions(args.given)

    from riskdiff import store
    from riskdiff.api.model import sample_parts
    from riskdiff.tables.writer import write_table

    options.check_out(args)
    parts = sample_parts(store.load(args.model, args.trust), args.n, given, args.seed)
    print(f"Wrote {write_table(parts, args.out):,} rows to {args.out}.")


def _conditions(texts: list[str]) -> dict[str, str]:
    given: dict[str, str] = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not equals:
            raise InputError(f"--given {text} must have the form COLUMN=VALUE or COLUMN=LOW:HIGH.")
        if name in given:
            raise InputError(f"--given names {name!r} twice. Give it one value or one range.")
        given[name] = value
    return given
