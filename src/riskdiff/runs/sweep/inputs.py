"""Fingerprints of the files that a config names, so that an edited file makes a new run."""

import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from riskdiff.evaluation.record import RECORD

# Larger files, such as MIMIC's chart events, are known by their size and time of last change.
HASHED_BYTES = 256 * 2**20

_STANDARD = Path(sysconfig.get_path("stdlib")).resolve()
_INSTALLED = {"site-packages", "dist-packages"}


def fingerprints(config: dict[str, Any], code_dirs: Sequence[Path]) -> list[str]:
    """Cover the data files, and the modules in `code_dirs` that a `_target_` names."""
    return sorted({*data_files(config), *_known(_modules(config, code_dirs))})


def data_files(config: dict[str, Any]) -> list[str]:
    root = config["data"].get("root") or os.environ.get("RISKDIFF_DATA")
    named: list[Path] = []
    for key, text in _strings(config["data"]):
        path = Path(text).expanduser() if text.startswith("~/") else Path(text)
        for place in [path, Path(str(root)).expanduser() / path] if root else [path]:
            # A word may match a folder by chance, so folders count only where one is expected.
            named += _files_under(place) if key in ("path", "folder") and text else ()
            named.append(place)
    return _known(named)


def package_fingerprints(config: dict[str, Any], code_dirs: Sequence[Path]) -> list[str]:
    """Cover the rest of each package that a `_target_` names, unless it is an installed library."""
    sources: set[Path] = set()
    for name in {target.partition(".")[0] for target in _targets(config)} - {"riskdiff", ""}:
        # The second finds what is installed as editable. Neither imports the package.
        spec = PathFinder.find_spec(name, [*sys.path, *map(str, code_dirs)]) or find_spec(name)
        places: Any = (spec.submodule_search_locations or [spec.origin]) if spec else []
        for place in (Path(place).resolve() for place in places if place):
            if not (place.is_relative_to(_STANDARD) or _INSTALLED & set(place.parts)):
                sources |= {*place.rglob("*.py")} if place.is_dir() else {place}
    sources -= {module.resolve() for module in _modules(config, code_dirs)}
    return _known(path for path in sources if ".ipynb_checkpoints" not in path.parts)


def _targets(config: dict[str, Any]) -> list[str]:
    return [text for key, text in _strings(config) if key == "_target_"]


def _modules(config: dict[str, Any], code_dirs: Sequence[Path]) -> list[Path]:
    names = [target.rpartition(".")[0].replace(".", "/") for target in _targets(config)]
    return [folder / f"{name}.py" for name in names for folder in code_dirs]


def _known(paths: Iterable[Path]) -> list[str]:
    # Unlike Path.is_file, this takes any text, however long.
    stats = [(file.absolute(), file.stat()) for file in filter(os.path.isfile, paths)]
    return sorted({_fingerprint(file, stat.st_size, stat.st_mtime_ns) for file, stat in stats})


def _files_under(folder: Path) -> Iterator[Path]:
    """Leave out run folders, which would make a run an input of itself."""
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        if RECORD in files:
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
