"""A run's training step, with logs, validation, checkpoints and EMA, beside a bare torch loop.

The bare loop takes turns with the run, a hundred steps at a time, so that a drift in the machine's
speed reaches both. The run's time is all the rest, from start to end.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from lightning import Trainer

from riskdiff.methods.ema import AfterSteps
from riskdiff.runs.config import build, compose, train

TURN = 100


class BareLoop(AfterSteps):
    """Trains a `standard` network of its own."""

    def __init__(self, overrides: list[str], clock: Callable[[], float]) -> None:
        self.data, self.method, _ = build(compose(["method=standard", *overrides]))
        self.adam = torch.optim.Adam(self.method.parameters(), self.method.optim.lr, fused=True)
        self.rows, self.clock, self.seconds = self.data.imputed_train, clock, 0.0

    def on_train_batch_end(self, trainer: Trainer, *_: object) -> None:
        if trainer.global_step % TURN == 0:
            start = self.clock()
            for _ in range(TURN):
                self.adam.zero_grad()
                batch = self.rows.take(torch.randint(self.rows.rows, (self.data.batch_size,)))
                self.method.loss(batch).backward()
                self.adam.step()
            self.seconds += self.clock() - start


def milliseconds(
    method: str, steps: int, overrides: list[str], clock: Callable[[], float]
) -> tuple[float, float]:
    """Return the time of the run's step, and of the bare loop's."""
    options = [f"trainer.max_steps={steps}", "trainer.enable_progress_bar=false"]
    cfg = compose([f"method={method}", "trainer.accelerator=cpu", *options, *overrides])
    pieces, bare = build(cfg), BareLoop(overrides, clock)
    own = pieces.method.configure_callbacks()
    pieces.method.configure_callbacks = lambda: [*own, bare]
    with tempfile.TemporaryDirectory() as folder:
        start = clock()
        train(cfg, pieces, Path(folder))
        return 1000 * (clock() - start - bare.seconds) / steps, 1000 * bare.seconds / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="only check that it runs")
    parser.add_argument("--steps", type=int, default=7000, help="default: 7000, as a run's is")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, on a busy machine")
    parser.add_argument("overrides", nargs="*", help="Hydra overrides, such as data=abalone")
    args = parser.parse_args()
    steps = TURN if args.small else -(-args.steps // TURN) * TURN
    clock = time.process_time if args.cpu else time.perf_counter
    milliseconds("standard", TURN, args.overrides, clock)  # The first steps choose their kernels.
    print(f"{steps} steps; threads: {torch.get_num_threads()}")
    for method in ("standard", "risk_sensitive"):
        run, bare = milliseconds(method, steps, args.overrides, clock)
        print(f"{method} over the bare loop: {run / bare:.2f} ({run:.2f} and {bare:.2f} ms)")


if __name__ == "__main__":
    main()
