"""`riskdiff denoise`: a saved model and noisy rows in, estimates of the true rows out."""

from argparse import ArgumentParser, Namespace

from riskdiff.cli import options
from riskdiff.imports import lasting_imports


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model(parser)
    options.add_table(parser)
    options.add_risk(parser)
    options.add_statics(parser)
    parser.add_argument(
        "--draws", type=int, metavar="K", help="write K complete copies, not means and deviations"
    )
    parser.add_argument(
        "--quantiles", metavar="Q,Q", help="add each number's quantiles, such as 0.05,0.5,0.95"
    )
    options.add_above(parser, "add the chance that a row's true value lies above this")
    options.add_seed(parser)
    options.add_device(parser)


def run(args: Namespace) -> None:
    with lasting_imports():
        frame, statics = options.read_inputs(args)
        options.check_out(args, args.table, args.statics)
        listed = [] if args.quantiles is None else args.quantiles.split(",")
        tails = [options.number("--quantiles", text) for text in listed], options.above(args)

        from riskdiff import store
        from riskdiff.api.arguments import frame_with_risks
        from riskdiff.api.array_arguments import open_arrays, refuse
        from riskdiff.api.model import denoise_parts, restore_parts
        from riskdiff.api.static_tables import Statics
        from riskdiff.arrays.array_codec import ArrayCodec
        from riskdiff.arrays.array_writer import write_arrays
        from riskdiff.tables.writer import write_table

    saved = store.load(args.model, args.trust, args.config_dir)
    if isinstance(saved.codec, ArrayCodec):
        refuse(quantiles=args.quantiles, above=args.above, statics_out=args.statics_out)
        arrays = open_arrays(saved.codec, frame, args.risk, statics)
        restored = restore_parts(saved, arrays, args.draws, args.seed, args.device)
        write_arrays(restored, len(arrays), args.out)
        print(f"Wrote {len(arrays):,} arrays to {args.out}.")
        return
    frame = frame_with_risks(frame, None)
    parts = denoise_parts(saved, frame, args.draws, args.seed, args.device, statics, *tails)
    parts = Statics(saved.codec, args.statics_out).take_from(parts)
    also = f", and their attributes to {args.statics_out}" if args.statics_out else ""
    print(f"Wrote {write_table(parts, args.out):,} rows to {args.out}{also}.")
