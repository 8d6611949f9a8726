"""`riskdiff summary`: a saved model in, the population's quantities, a page and figures out."""

from argparse import ArgumentParser, Namespace

from riskdiff.cli import options
from riskdiff.errors import InputError
from riskdiff.imports import lasting_imports


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model(parser, "the folder for summary.csv, report.html and figures", statics=False)
    options.add_table(parser, optional="the rows that were measured, to draw in the figures")
    options.add_statics(parser)
    parser.add_argument("--by", metavar="COLUMN", help="also summarise each level of this column")
    parser.add_argument("--formula", help='a regression on the true values, such as "y ~ x + site"')
    options.add_above(parser, "also estimate the share of true values above this")
    parser.add_argument(
        "--level", type=float, default=0.95, help="of the intervals (default: 0.95)"
    )
    options.add_seed(parser)


def run(args: Namespace) -> None:
    with lasting_imports():
        frame, statics = options.read_inputs(args) if args.table else (None, None)
        above = options.above(args)

        from riskdiff.api.model import load

    if args.table and args.table.resolve() == (args.out / "summary.csv").resolve():
        raise InputError(f"--out {args.out} would overwrite {args.table}. Choose another.")
    found = load(args.model, args.trust, args.config_dir).summary(
        frame,
        args.out,
        args.seed,
        by=args.by,
        formula=args.formula,
        above=above,
        level=args.level,
        statics=statics,
    )
    asked = r"(coef|scatter)\(|share\(.*>" if args.formula or above else r"(mean|sd|share)\("
    shown = found[found.index.str.match(asked)].head(20)
    print(shown.to_string(float_format="{:.4g}".format, index_names=False))
    print(f"See {args.out / 'report.html'} and summary.csv.")
    if not args.table:
        print("To draw the measurements too, name the table after the model.")
