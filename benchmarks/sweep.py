"""A sweep of eight jobs on two cores, beside the same jobs one after another on one core."""

import argparse
import os
import subprocess
import sys
import tempfile
import time


def seconds(cores: list[int], jobs: int, steps: int) -> float:
    """Time the whole command, start-up included, with one job for each of `cores`."""
    with tempfile.TemporaryDirectory() as folder:
        overrides = [
            f"seed=range({jobs})",
            f"trainer.max_steps={steps}",
            "trainer.accelerator=cpu",
            f"hydra.sweep.dir={folder}",
        ]
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "riskdiff", "train", "-m", *overrides],
            check=True,
            stdout=subprocess.DEVNULL,
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
        )
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="only check that it runs")
    jobs, steps = (2, 20) if parser.parse_args().small else (8, 2000)
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        sys.exit("This benchmark needs two cores.")
    one, two = seconds(cores[:1], jobs, steps), seconds(cores, jobs, steps)
    print(
        f"sweep speed-up: {one / two:.2f} "
        f"({jobs} jobs of {steps} steps: {one:.1f} s on one core, {two:.1f} s on two)"
    )


if __name__ == "__main__":
    main()
