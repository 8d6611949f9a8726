"""Divides a machine's cores and GPUs among the jobs that run at once."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from riskdiff.errors import InputError


class Slot(NamedTuple):
    """What one job may use."""

    threads: int
    """For each of its processes."""
    gpus: tuple[str, ...]

    @property
    def environment(self) -> dict[str, str]:
        pools = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
        return dict.fromkeys(pools, str(self.threads)) | {
            "CUDA_VISIBLE_DEVICES": ",".join(self.gpus)
        }


def divide(
    cores: int, gpus: Sequence[str], *, jobs: int, devices: int, at_once: int | None = None
) -> list[Slot]:
    """Return a slot for each job that runs at once, where a job spans `devices` processes.

    By default there are as many as fit. More than that share the GPUs in turn.
    """
    if 0 < len(gpus) < devices:
        raise InputError(f"trainer.devices={devices}, but only {len(gpus)} GPUs are visible.")
    count = min(at_once or max((len(gpus) or cores) // devices, 1), jobs)
    threads = max(cores // (count * devices), 1)
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdecimal():
        threads = min(threads, max(int(limit), 1))
    groups = [tuple(gpus[i : i + devices]) for i in range(0, len(gpus) - devices + 1, devices)]
    return [Slot(threads, groups[i % len(groups)] if groups else ()) for i in range(count)]


def usable_cores() -> int:
    """Count the cores that this process may run on, which taskset or SLURM may have narrowed."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def visible_gpus() -> list[str]:
    """Return ids as CUDA_VISIBLE_DEVICES takes them."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is not None:
        return [gpu.strip() for gpu in listed.split(",") if gpu.strip() not in ("", "-1")]
    import torch

    return [str(gpu) for gpu in range(torch.cuda.device_count())]
