"""The pieces of a run, for a Trainer of one's own."""

from collections.abc import Sequence
from pathlib import Path

from riskdiff.data.datamodule import RiskData
from riskdiff.errors import InputError
from riskdiff.host import isolated
from riskdiff.imports import add_code_dirs
from riskdiff.methods import Method
from riskdiff.runs import config


@isolated()
def build(
    overrides: Sequence[str] = (), config_dir: str | Path | None = None
) -> tuple[RiskData, Method]:
    """Return the LightningDataModule and the untrained LightningModule of a run.

    Args:
        overrides: As `riskdiff train` takes them, such as "data=abalone" or "method=posterior".
        config_dir: A folder with options of your own.
    """
    if isinstance(overrides, str):
        raise InputError(f"`overrides` must be a list, such as [{overrides!r}].")
    for line in overrides:
        if line.lstrip("+").startswith(("trainer", "callbacks", "logger", "hydra")):
            raise InputError(f"{line} has no effect here. Give that to your own Trainer.")
    composer = config.Composer(None if config_dir is None else Path(config_dir))
    add_code_dirs(composer.code_dirs)
    data, method, _ = config.build(composer.compose(overrides).cfg)
    return data, method
