"""Runs jobs side by side, each in a fresh fork of a server that has done the slow imports."""

import gc
import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from multiprocessing.connection import wait
from multiprocessing.context import ForkServerContext
from multiprocessing.process import BaseProcess
from typing import Any

from riskdiff.moved import current
from riskdiff.runs.sweep.allocation import Slot, divide, usable_cores, visible_gpus
from riskdiff.runs.sweep.job import Job
from riskdiff.runs.sweep.plan import Sweep


def launch_locally(sweep: Sweep, missing: Sequence[Job], at_once: int | None) -> Iterator[Job]:
    """Yield each job as it ends, however it ends."""
    context = _server(missing)
    trainers = [job.config["trainer"] for job in sweep.jobs]
    gpus = []
    if any(trainer["accelerator"] != "cpu" for trainer in trainers):
        # Asked of a fork, so that this process need not import torch too.
        with ProcessPoolExecutor(1, context) as fork:
            gpus = fork.submit(_in_environment, dict(os.environ), visible_gpus).result()
    # Shares are those of the whole sweep, so that a job's threads, and with them the last bits of
    # its sums, do not depend on how many jobs were left.
    devices = max(1 if job.again else job.config["trainer"]["devices"] for job in sweep.jobs)
    slots = divide(usable_cores(), gpus, jobs=len(sweep.jobs), devices=devices, at_once=at_once)

    yield from _side_by_side(context, missing, slots)


def inspect_jobs(sweep: Sweep, jobs: Sequence[Job]) -> dict[str, str]:
    """Return the jobs' essences. A fork finds them, so that no rows stay in this process."""
    if sweep.settings.hydra.runtime.choices["hydra/launcher"] == "basic":
        return _essences(jobs)
    with suppress(BrokenProcessPool), ProcessPoolExecutor(1, _server(jobs)) as fork:
        return fork.submit(_in_environment, dict(os.environ), _essences, jobs).result()
    return {}


def _essences(jobs: Sequence[Job]) -> dict[str, str]:
    from riskdiff.runs.sweep.usage import essences
    from riskdiff.runs.training.trainer import exit_with_parent

    if multiprocessing.parent_process():
        exit_with_parent()
    return essences(jobs)


def run_apart(job: Job) -> None:
    """Run a job on what a scheduler gave this process, which outlives the job's crash."""
    for _ in _side_by_side(_server([job]), [job], [None]):
        pass


def _side_by_side(
    context: ForkServerContext, jobs: Sequence[Job], slots: Sequence[Slot | None]
) -> Iterator[Job]:
    waiting, free = deque(jobs), list(slots)
    running: dict[Any, tuple[BaseProcess, Job, Slot | None]] = {}
    try:
        while waiting or running:
            while waiting and free:
                job, slot = waiting.popleft(), free.pop(0)
                environment = os.environ | (slot.environment if slot else {})
                process: BaseProcess = context.Process(
                    target=_in_environment, args=(environment, _work, job, slot and slot.threads)
                )
                process.start()
                running[process.sentinel] = process, job, slot
            for sentinel in wait(list(running)):
                process, job, slot = running.pop(sentinel)
                process.join()
                if process.exitcode:
                    job.write("failed", _describe_exit(process.exitcode))
                process.close()
                free.append(slot)
                yield job
    finally:
        for process, _, _ in running.values():
            process.kill()
            process.join()


def _server(jobs: Sequence[Job]) -> ForkServerContext:
    targets = {
        current(job.config[group]["_target_"]) for job in jobs for group in ("data", "method")
    }
    modules = [name.rpartition(".")[0] for name in targets if name.startswith("riskdiff.")]
    context = multiprocessing.get_context("forkserver")
    # The first optimiser of a process imports torch._dynamo, which takes over a second.
    context.set_forkserver_preload(["riskdiff.runs.sweep.run", "torch._dynamo", *modules])
    return context


def _in_environment(environment: dict[str, str], function: Callable[..., Any], *args: Any) -> Any:
    """A fork has the environment with which its server was started, which may be long ago."""
    os.environ.clear()
    os.environ.update(environment)
    return function(*args)


def _work(job: Job, threads: int | None) -> None:
    import torch
    from threadpoolctl import threadpool_limits

    from riskdiff.runs.sweep.run import run_in_sweep
    from riskdiff.runs.training.trainer import exit_with_parent

    gc.freeze()  # or the collector would walk, and so copy, all that the server imported
    exit_with_parent()
    if threads:
        torch.set_num_threads(threads)
        threadpool_limits(threads)
    job.folder.mkdir(parents=True, exist_ok=True)
    with (job.folder / "log.txt").open("a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    run_in_sweep(job)


def _describe_exit(code: int) -> str:
    how = f"was stopped ({signal.strsignal(-code)})" if code < 0 else f"exited with status {code}"
    return f"The job's process {how}. The same command resumes it."
