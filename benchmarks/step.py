"""A training step as a run takes it, with logging, checkpoints and EMA, beside a bare loop."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import torch

from riskdiff.runs.config import build, compose, train


def milliseconds(method: str, steps: int, overrides: list[str], bare: bool = False) -> float:
    options = [f"trainer.max_steps={steps}", "trainer.enable_progress_bar=false"]
    cfg = compose([f"method={method}", "trainer.accelerator=cpu", *options, *overrides])
    pieces = build(cfg)
    rows = pieces.data.imputed_train
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        if bare:
            adam = torch.optim.Adam(pieces.method.parameters(), cfg.method.optim.lr, fused=True)
            for _ in range(steps):
                adam.zero_grad()
                batch = rows.take(torch.randint(rows.rows, (pieces.data.batch_size,)))
                pieces.method.loss(batch).backward()
                adam.step()
        else:
            train(cfg, pieces, Path(folder))
        return 1000 * (time.perf_counter() - start) / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="only check that it runs")
    parser.add_argument("overrides", nargs="*", help="Hydra overrides, such as data=abalone")
    arguments = parser.parse_args()
    rounds, steps = (1, 20) if arguments.small else (5, 600)

    def one_round(steps: int) -> list[float]:
        cases = [("standard", True), ("standard", False), ("risk_sensitive", False)]
        return [milliseconds(method, steps, arguments.overrides, bare) for method, bare in cases]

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
