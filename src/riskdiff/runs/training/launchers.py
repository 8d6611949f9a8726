"""Whether torchrun or srun started this process as one rank of a job that spans several."""

import os
from collections.abc import Mapping
from typing import Any

from riskdiff.errors import InputError


def launched_by(trainer: Mapping[str, Any]) -> str | None:
    """Return "torchrun" or "srun", or None if the job is this process's own to start."""
    devices, nodes = trainer.get("devices", 1), trainer.get("num_nodes", 1)
    if "TORCHELASTIC_RUN_ID" in os.environ:
        launcher, ranks = "torchrun", int(os.environ["WORLD_SIZE"])
    else:
        # Unlike SLURM_NTASKS, this is unset in a batch script that did not call srun.
        launcher, ranks = "srun", int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))
    if ranks == devices * nodes:
        return launcher if ranks > 1 else None
    if nodes == 1 and (launcher == "srun" or ranks == 1):
        return None  # the tasks of one srun may be runs of their own
    started = f"{launcher} started {ranks}" if ranks > 1 else "this is the only one"
    raise InputError(
        f"trainer.num_nodes={nodes} and trainer.devices={devices} ask for {nodes * devices} "
        f"processes, but {started}. Start one for each device, with torchrun or srun."
    )


def is_first_rank(trainer: Mapping[str, Any]) -> bool:
    launcher = launched_by(trainer)
    return not launcher or os.environ["RANK" if launcher == "torchrun" else "SLURM_PROCID"] == "0"
