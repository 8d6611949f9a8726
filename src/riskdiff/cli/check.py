"""`riskdiff check`: a saved model and noisy rows in, a page and a verdict out."""

from argparse import ArgumentParser, Namespace

from riskdiff.cli import options
from riskdiff.imports import lasting_imports


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model(parser, out="the folder for report.html and check.json")
    options.add_table(parser)
    options.add_risk(parser)
    options.add_statics(parser)
    options.add_cut(parser)
    options.add_seed(parser)


def run(args: Namespace) -> None:
    with lasting_imports():
        frame, statics = options.read_inputs(args)

        from riskdiff.api.model import load

    model = load(args.model, args.trust, args.config_dir)
    found = model.check(frame, args.risk, args.out, args.seed, statics=statics, cut=args.cut)
    verdict = "are consistent with" if found["consistent"] else "do not explain"
    print(f"The model and the stated errors {verdict} {args.table}.", *found["faults"], sep="\n")
    if untold := ", ".join(map(repr, found["errors_untold"])):
        print(f"The data cannot tell whether the errors of {untold} are right.")
    print(f"See {args.out / 'report.html'}.")
