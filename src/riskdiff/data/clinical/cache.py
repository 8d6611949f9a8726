"""Results that the jobs of a sweep compute once and share."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from torch import Tensor

from riskdiff.files import atomic, cache_dir

FORMAT = 2
"""Raise it whenever the same inputs would give another result."""


def cached(kind: str, inputs: object, write: Callable[[Path], None]) -> Path:
    """Return the path that `write` filled for these inputs. Other jobs wait for the first.

    `inputs` holds JSON values, tensors and paths.
    """
    key = hashlib.sha256(json.dumps(inputs, default=_fingerprint).encode()).hexdigest()[:24]
    path = cache_dir() / "series" / f"{kind}-v{FORMAT}-{key}"
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # it may hold patients' readings
    with FileLock(f"{path}.lock"):
        if not path.exists():
            with atomic(path) as temporary:
                write(temporary)
    return path


def _fingerprint(value: Path | Tensor) -> object:
    if isinstance(value, Path):
        # Hashing 35 GB of chart rows would take as long as extracting them.
        return str(value.resolve()), value.stat().st_size, value.stat().st_mtime_ns
    return value.shape, hashlib.sha256(value.contiguous().numpy().data).hexdigest()
