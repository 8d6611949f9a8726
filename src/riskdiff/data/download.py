"""Find a data set's file in the user's folder, or download it and check its hash."""

import os
from pathlib import Path

import pooch

from riskdiff.errors import InputError
from riskdiff.files import cache_dir


def locate(
    root: str | None, relative: str, url: str | None = None, sha256: str | None = None
) -> Path:
    """Return `relative` under `root` or `$RISKDIFF_DATA`, or else a cached download of `url`.

    An explicit `root` is the only place looked in, so that a mistyped one is noticed.
    """
    folder = root or os.environ.get("RISKDIFF_DATA")
    path = Path(folder or "$RISKDIFF_DATA", relative).expanduser()
    if folder and path.exists():
        return path

    advice = f"Put it at {path}, or name the folder that holds {relative} with " + (
        "data.root=FOLDER." if root else "$RISKDIFF_DATA or data.root=FOLDER."
    )
    if root or url is None:
        source = f" It is published at {url}." if url else ""
        raise InputError(f"{relative} was not found.{source} {advice}")

    cached = cache_dir() / "downloads" / relative
    try:
        pooch.retrieve(url, sha256 and f"sha256:{sha256}", cached.name, cached.parent)
    except OSError as error:
        raise InputError(
            f"{relative} was not found, and {url} could not be downloaded "
            f"({type(error).__name__}). {advice}"
        ) from error
    except ValueError as error:
        raise InputError(
            f"The download of {url} does not have the sha256 {sha256}, so it was discarded. "
            f"Fetch the file yourself. {advice}"
        ) from error
    return cached
