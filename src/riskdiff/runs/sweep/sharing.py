"""Finds trained models, so that jobs which differ only in their scoring need not train."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from riskdiff.evaluation.record import RECORD, read_record
from riskdiff.runs.sweep.identity import identify
from riskdiff.runs.sweep.job import read_config


def is_trained(folder: Path, record: dict[str, Any]) -> bool:
    return ("trained" in record or record.get("status") == "done") and (folder / "model").exists()


def trained_runs(parents: Iterable[Path], code_dirs: Sequence[Path]) -> dict[str, Path]:
    """Return the trained runs directly under `parents`, by the hash of their training."""
    found = {}
    for run in (path.parent for parent in parents for path in sorted(parent.glob(f"*/{RECORD}"))):
        if is_trained(run, record := read_record(run)):
            found[training_of(run, record, code_dirs)] = run.absolute()
    return found


def training_of(folder: Path, record: dict[str, Any], code_dirs: Sequence[Path]) -> str:
    """In format 1 it follows from the config, if the inputs are as they were. If not, it is ""."""
    if "training" in record:
        return record["training"]
    identity = identify(read_config(folder), record["choices"], code_dirs)
    return identity.training if identity.released == record["hash"] else ""
