"""run.json, which says what a run's folder holds. Sweeps and reports both read it here."""

import json
from pathlib import Path
from typing import Any

from riskdiff.errors import InputError

RECORD = "run.json"
FORMAT = 2
"""Of a run's folder. In format 1 a checkpoint's `state_dict` is not averaged, and a record lacks
`training`, `inputs`, `scoring` and `trained`."""

NEWER_GROUPS = {"optimizer": "adam", "callbacks": "none", "metrics": "default"}
"""The groups that format 1 lacks, and the default options that its runs amount to."""

SEARCH = "search.json"
"""In a search's folder: its objective, and its trials in the order that they were asked for."""


def read_record(folder: Path) -> dict[str, Any]:
    """Return nothing if the folder has no record."""
    path = folder / RECORD
    if not path.is_file():
        return {}
    try:
        record = json.loads(path.read_bytes())
        if not (newer := record["format"] > FORMAT):
            record["choices"] = NEWER_GROUPS | record["choices"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is damaged, or is not riskdiff's. Move its folder away, or choose another."
        ) from error
    if newer:
        raise InputError(f"A newer riskdiff wrote {path}. Upgrade riskdiff to read it.")
    return record


def run_folders(folder: Path) -> list[Path]:
    """Return the runs at any depth under `folder`, except those that were superseded."""
    found = [file.parent for file in sorted(folder.rglob(RECORD))]
    return [
        run for run in found if not any(p.startswith(".") for p in run.relative_to(folder).parts)
    ]


def samples_file(folder: Path) -> Path:
    arrays = folder / "samples.npz"
    return arrays if arrays.exists() else folder / "samples.csv"
