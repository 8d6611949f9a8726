"""`riskdiff sample`: a saved model in, clean rows out."""

from argparse import ArgumentParser, Namespace
from typing import Any

from riskdiff.cli import options
from riskdiff.errors import InputError
from riskdiff.imports import lasting_imports


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("-n", type=int, default=1000, help="rows, or series (default: 1000)")
    parser.add_argument(
        "--given",
        action="append",
        default=[],
        metavar="COLUMN=VALUE",
        help="a condition, such as sex=F, rings=10:15, rings=20: or HR@0=90 at hour 0 (repeatable)",
    )
    parser.add_argument(
        "--gaps", action="store_true", help="leave cells empty where real rows would have gaps"
    )
    parser.add_argument(
        "--cut", action="store_true", help="only rows that would pass the cut that fit was given"
    )
    options.add_seed(parser)
    options.add_device(parser)


def run(args: Namespace) -> None:
    for text in args.given:
        if "=" not in text:
            raise InputError(f"--given {text} must have the form COLUMN=VALUE or COLUMN=LOW:HIGH.")

    with lasting_imports():
        from riskdiff import store
        from riskdiff.api.model import sample_parts
        from riskdiff.api.static_tables import Statics
        from riskdiff.tables.writer import write_table

    options.check_out(args)
    saved = store.load(args.model, args.trust, args.config_dir)
    given = _conditions(args.given, set(map(str, getattr(saved.codec, "coders", ()))))
    parts = sample_parts(saved, args.n, given, args.seed, args.gaps, args.device, args.cut)
    if saved.codec.layout.is_array:
        _write_arrays(parts, saved.codec, args)
        return
    parts = Statics(saved.codec, args.statics_out).take_from(parts)
    also = f", and their attributes to {args.statics_out}" if args.statics_out else ""
    print(f"Wrote {write_table(parts, args.out):,} rows to {args.out}{also}.")


def _write_arrays(parts: Any, codec: Any, args: Namespace) -> None:
    from riskdiff.api.array_arguments import refuse
    from riskdiff.arrays.array_writer import write_arrays, write_images

    refuse(statics_out=args.statics_out)
    if args.out.suffix and not args.out.is_dir():
        write_arrays(parts, args.n, args.out)
        print(f"Wrote {args.n:,} arrays to {args.out}.")
    else:
        black, white = write_images(parts, args.n, args.out, codec)
        print(
            f"Wrote {args.n:,} images to {args.out}. Black is {black:.6g}, and white {white:.6g}."
        )


def _conditions(texts: list[str], columns: set[str]) -> dict[str, str]:
    given: dict[str, str] = {}
    for text in texts:
        # Names and levels may both hold an equals sign, so the longest name that fits counts.
        cuts = [(text[:i].strip(), text[i + 1 :].strip()) for i, c in enumerate(text) if c == "="]
        name, value = next((cut for cut in reversed(cuts) if cut[0] in columns), cuts[0])
        if name in given:
            raise InputError(f"--given names {name!r} twice. Give it one value or one range.")
        given[name] = value
    return given
