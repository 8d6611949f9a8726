"""Fingerprints of the files that a config names, so that an edited file makes a new run."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

# Larger files, such as MIMIC's chart events, are known by their size and time of last change.
HASHED_BYTES = 256 * 2**20


def fingerprints(config: dict[str, Any], code_dirs: Sequence[Path]) -> list[str]:
    """Cover the data files named under `data`, and the modules of a user's own `_target_`s."""
    root = config["data"].get("root") or os.environ.get("RISKDIFF_DATA")
    named: list[Path] = []
    for key, text in _strings(config["data"]):
        path = Path(text).expanduser() if text.startswith("~/") else Path(text)
        for place in [path, Path(str(root)).expanduser() / path] if root else [path]:
            # A word may match a folder by chance, so folders count only where one is expected.
            named += _files_under(place) if key in ("path", "folder") and text else ()
            named.append(place)
    for key, text in _strings(config):
        if key == "_target_":
            module = text.rpartition(".")[0].replace(".", "/")
            named += [folder / f"{module}.py" for folder in code_dirs]
    # Unlike Path.is_file, this takes any text, however long.
    stats = [(file.absolute(), file.stat()) for file in filter(os.path.isfile, named)]
    return sorted({_fingerprint(file, stat.st_size, stat.st_mtime_ns) for file, stat in stats})


def _files_under(folder: Path) -> Iterator[Path]:
    """Leave out run folders, which would make a run an input of itself."""
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        if "run.json" in files:
            folders.clear()
        else:
            yield from (Path(parent, name) for name in files)


def _strings(node: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(node, str):
        yield key, node
    elif isinstance(node, dict):
        for name, child in node.items():
            yield from _strings(child, name)
    elif isinstance(node, list):
        for child in node:
            yield from _strings(child, key)


@cache
def _fingerprint(file: Path, size: int, changed: int) -> str:
    if size > HASHED_BYTES:
        return f"{file.name} {size} {changed}"
    with file.open("rb") as content:
        return f"{file.name} {hashlib.file_digest(content, 'sha256').hexdigest()}"
