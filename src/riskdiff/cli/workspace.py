"""`riskdiff workspace`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from riskdiff.errors import RiskdiffError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("entity", help="your W&B user or team")
    parser.add_argument("--project", default="riskdiff", help="default: %(default)s")
    parser.add_argument("--group", help="show one sweep: the name of its folder")
    parser.add_argument(
        "--sweep",
        type=Path,
        metavar="FOLDER",
        help="show this sweep, by what it varied and with its metrics (default: runs/GROUP)",
    )


def run(args: Namespace) -> None:
    import wandb

    from riskdiff.evaluation.record import run_folders
    from riskdiff.evaluation.reports.runs import Results, read_runs
    from riskdiff.runs.training.dashboard import comparison
    from riskdiff.runs.training.tracking import why_offline

    folder, group, results = args.sweep, args.group, None
    if not folder and group and run_folders(Path("runs", group)):
        folder = Path("runs", group)
    if folder:
        results = Results(read_runs(folder)[0])
        options = results.runs[0].config["logger"].get("wandb") or {}
        group = group or options.get("group") or folder.resolve().name
    try:
        if reason := why_offline():
            raise RiskdiffError(
                f"{reason}\nA workspace is saved on the server: run `wandb login`. "
                "`riskdiff report` compares runs without an account."
            )
        workspace = comparison(args.entity, args.project, group, results)
        try:
            workspace.save()
        except Exception as error:  # the client has no common class for what a server answers
            raise RiskdiffError(
                f"W&B did not save the workspace: {error}\n"
                f"Check that {args.entity}/{args.project} exists, and that you may write to it."
            ) from error
        print(workspace.url)
    finally:
        wandb.teardown()
