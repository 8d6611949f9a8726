"""The `riskdiff` command. Subcommands import what is slow only when they run."""

import argparse
import io
import logging
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.metadata import version

from riskdiff.errors import RiskdiffError

COMMANDS = {
    "fit": "Learn a model from your own table or events file.",
    "sample": "Generate rows from a saved model.",
    "denoise": "Estimate the true values behind noisy and missing cells.",
    "summary": "Estimate the population's quantities with intervals, and draw figures of them.",
    "check": "Ask whether a model and the stated errors explain noisy rows.",
    "train": "Train and evaluate one run or, with -m, a sweep.",
    "evaluate": "Sample and score finished runs again, without training.",
    "report": "Compare the runs of a sweep in a table and an HTML page.",
    "workspace": "Create a Weights & Biases workspace that compares methods.",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors in (
        "strict",
        "surrogateescape",
    ):
        sys.stdout.reconfigure(errors="backslashreplace")  # A code page may lack a name's letters.
    argv = list(sys.argv[1:] if argv is None else argv)
    name = _parser().parse_args(argv[:1]).command
    command = import_module(f"riskdiff.cli.{name}")
    parser = argparse.ArgumentParser(f"riskdiff {name}", description=COMMANDS[name])
    command.add_arguments(parser)
    # Intermixed, so that overrides may come before, between and after the flags.
    args = parser.parse_intermixed_args(argv[1:])
    try:
        with _plain_messages():
            command.run(args)
    except (RiskdiffError, OSError) as error:
        print(f"riskdiff {name}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"riskdiff {name}: interrupted", file=sys.stderr)
        return 130
    return 0


class _Stderr(logging.Handler):
    """Looks the stream up for each line, since a progress bar replaces it to print above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


@contextmanager
def _plain_messages() -> Iterator[None]:
    """Show riskdiff's own log, and warnings, as plain lines on standard error."""
    log, handler = logging.getLogger("riskdiff"), _Stderr()
    level = log.level
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: log.warning("warning: %s", message)
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "riskdiff", description="Diffusion models of clean data, learnt from noisy data."
    )
    parser.add_argument("--version", action="version", version=f"riskdiff {version('riskdiff')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser
