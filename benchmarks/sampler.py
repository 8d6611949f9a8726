"""The default sampler beside Algorithm 2 with 1,000 steps, on one trained model.

The AUC is that of a run's metrics: on valid rows, as users get them. The second AUC is on the
network's own output, in which a category's cells are not yet snapped to a level.
"""

import argparse
import time

import numpy as np

from riskdiff.diffusion.samplers import EulerMaruyama, Sampler
from riskdiff.evaluation.metrics import DetectorAUC
from riskdiff.evaluation.metrics.space import Space
from riskdiff.runs.config import build, compose, train
from riskdiff.seeds import seeded


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="only check that it runs")
    parser.add_argument("overrides", nargs="*", help="Hydra overrides, such as data=mushroom")
    arguments = parser.parse_args()
    steps, rows, repeats = (20, 40, 2) if arguments.small else (4000, 3000, 5)
    options = ["data=abalone", f"trainer.max_steps={steps}", "trainer.enable_progress_bar=false"]
    cfg = compose([*options, *arguments.overrides])
    data, method, default = pieces = build(cfg)
    train(cfg, pieces)
    codec, reference = data.splits.codec, data.tables.reference
    space = Space(reference)
    real = space(reference)

    def seconds_and_aucs(sampler: Sampler, seed: int) -> tuple[float, float, float]:
        with seeded(seed):
            start = time.perf_counter()
            x = method.sample(sampler, rows)
            seconds = time.perf_counter() - start
        valid = DetectorAUC().between(space(codec.decode(x)), real)
        return seconds, valid, DetectorAUC().between(x, data.splits.reference.x)

    samplers = default, EulerMaruyama(1000)
    results = np.array([[seconds_and_aucs(s, seed) for s in samplers] for seed in range(repeats)])
    (fast, slow), aucs = np.median(results[..., 0], axis=0), results[..., 1:].T
    print(f"sampler speed-up: {slow / fast:.1f} ({rows} rows in {fast:.2f} and {slow:.1f} s)")
    for name, (ours, theirs) in zip(("AUC", "encoded AUC"), aucs, strict=True):
        gaps = ours - theirs
        print(
            f"sampler {name} gap: {gaps.mean():+.3f} ({ours.mean():.3f} and {theirs.mean():.3f}; "
            f"standard error {gaps.std(ddof=1) / repeats**0.5:.3f} over {repeats} seeds)"
        )


if __name__ == "__main__":
    main()
