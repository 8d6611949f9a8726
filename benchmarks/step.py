"""A run's training step, with logs, validation, checkpoints and EMA, beside a bare loop.

A run validates and saves twenty times, but at most every 100 steps, so a short one pays more.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch

from riskdiff.runs.config import build, compose, train


def milliseconds(
    method: str, steps: int, overrides: list[str], bare: bool, clock: Callable[[], float]
) -> float:
    options = [f"trainer.max_steps={steps}", "trainer.enable_progress_bar=false"]
    cfg = compose([f"method={method}", "trainer.accelerator=cpu", *options, *overrides])
    pieces = build(cfg)
    rows = pieces.data.imputed_train
    with tempfile.TemporaryDirectory() as folder:
        start = clock()
        if bare:
            adam = torch.optim.Adam(pieces.method.parameters(), cfg.method.optim.lr, fused=True)
            for _ in range(steps):
                adam.zero_grad()
                batch = rows.take(torch.randint(rows.rows, (pieces.data.batch_size,)))
                pieces.method.loss(batch).backward()
                adam.step()
        else:
            train(cfg, pieces, Path(folder))
        return 1000 * (clock() - start) / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="only check that it runs")
    parser.add_argument("--steps", type=int, default=600, help="of each run (default: 600)")
    parser.add_argument("--rounds", type=int, default=5, help="default: 5")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, on a busy machine")
    parser.add_argument("overrides", nargs="*", help="Hydra overrides, such as data=abalone")
    arguments = parser.parse_args()
    rounds, steps = (1, 20) if arguments.small else (arguments.rounds, arguments.steps)
    clock = time.process_time if arguments.cpu else time.perf_counter

    def one_round(steps: int) -> list[float]:
        cases = [("standard", True), ("standard", False), ("risk_sensitive", False)]
        return [
            milliseconds(method, steps, arguments.overrides, bare, clock) for method, bare in cases
        ]

    one_round(3)  # The first steps pay for imports and for choosing kernels.
    # The cases take turns, so that a drift in the machine's speed reaches them all.
    times = zip(*(one_round(steps) for _ in range(rounds)), strict=True)
    bare, standard, sensitive = map(statistics.median, times)
    how = f"median of {rounds} runs of {steps} steps, threads: {torch.get_num_threads()}"
    print(f"step over bare loop: {standard / bare:.2f} ({standard:.2f} and {bare:.2f} ms; {how})")
    print(
        f"risk_sensitive over standard: {sensitive / standard:.2f} "
        f"({sensitive:.2f} and {standard:.2f} ms; {how})"
    )


if __name__ == "__main__":
    main()
