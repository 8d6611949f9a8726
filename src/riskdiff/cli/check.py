"""`riskdiff check`: a saved model and noisy rows in, a page and a verdict out."""

from argparse import ArgumentParser, Namespace

from riskdiff.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model(parser, out="the folder for report.html and check.json")
    options.add_table(parser)
    options.add_seed(parser)


def run(args: Namespace) -> None:
    from riskdiff.tables.reader import read_table, reading_in

    frame = read_table(args.table, **reading_in(vars(args)))

    from riskdiff.api.model import load

    found = load(args.model, args.trust, args.config_dir).check(frame, out=args.out, seed=args.seed)
    verdict = "are consistent with" if found["consistent"] else "do not explain"
    print(f"The model and the stated errors {verdict} {args.table}.", *found["faults"], sep="\n")
    if untold := ", ".join(map(repr, found["errors_untold"])):
        print(f"The data cannot tell whether the errors of {untold} are right.")
    print(f"See {args.out / 'report.html'}.")
