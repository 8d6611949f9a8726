"""The default sampler beside Algorithm 2 with 1,000 steps, on one trained model."""

import argparse
import time

import numpy as np

from riskdiff.config import build, compose, train
from riskdiff.metrics import DetectorAUC
from riskdiff.samplers import EulerMaruyama, Sampler
from riskdiff.seeds import seeded


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="only check that it runs")
    parser.add_argument("overrides", nargs="*", help="Hydra overrides, such as data=abalone")
    arguments = parser.parse_args()
    steps, rows, repeats = (20, 40, 2) if arguments.small else (4000, 3000, 5)
    options = [f"trainer.max_steps={steps}", "trainer.enable_progress_bar=false"]
    cfg = compose([*options, *arguments.overrides])
    data, method, default = pieces = build(cfg)
    train(cfg, pieces)

    def seconds_and_auc(sampler: Sampler, seed: int) -> tuple[float, float]:
        with seeded(seed):
            start = time.perf_counter()
            generated = method.sample(sampler, rows)
            seconds = time.perf_counter() - start
        return seconds, DetectorAUC().between(generated, data.splits.reference.x)

    samplers = default, EulerMaruyama(1000)
    results = np.array([[seconds_and_auc(s, seed) for s in samplers] for seed in range(repeats)])
    (fast, slow), auc = np.median(results[..., 0], axis=0), results[..., 1]
    gaps = auc[:, 0] - auc[:, 1]
    print(f"sampler speed-up: {slow / fast:.1f} ({rows} rows in {fast:.2f} and {slow:.1f} s)")
    print(
        f"sampler AUC gap: {gaps.mean():+.3f} ({auc[:, 0].mean():.3f} and {auc[:, 1].mean():.3f}; "
        f"standard error {gaps.std(ddof=1) / repeats**0.5:.3f} over {repeats} seeds)"
    )


if __name__ == "__main__":
    main()
