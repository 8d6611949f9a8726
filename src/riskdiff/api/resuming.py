"""The checkpoint from which a fit that was cut short goes on."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from glob import escape
from importlib.metadata import version
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from riskdiff.data.datamodule import Splits
from riskdiff.errors import DivergedError

DIGITS = 12


@contextmanager
def checkpoint_beside(folder: Path, cfg: DictConfig, splits: Splits) -> Iterator[Path]:
    """Name a file after the options and the rows, so that no other fit takes it for its own.

    Once the block has saved the model, no checkpoint for this folder is left.
    """
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    path = folder.with_name(f"{folder.name}.{_fingerprint(cfg, splits)}.ckpt")
    try:
        yield path
    except DivergedError:
        path.unlink(missing_ok=True)
        raise
    for finished in folder.parent.glob(f"{escape(folder.name)}.{DIGITS * '[0-9a-f]'}.ckpt"):
        finished.unlink()


def _fingerprint(cfg: DictConfig, splits: Splits) -> str:
    options = [version("riskdiff"), OmegaConf.to_container(cfg), splits.codec.state()]
    rows = [splits.train.digest(), splits.validation.digest()]
    return hashlib.sha256(json.dumps([options, rows], default=str).encode()).hexdigest()[:DIGITS]
