"""How well `val_score` ranks short runs of all kinds, against the metrics that see the truth.

python experiments/ranking.py [OVERRIDE...]

Overrides that name a data set replace the problems below.
"""

import sys

import pandas as pd
from scripting import print_markdown

from riskdiff.evaluation.metrics import DetectorAUC, SlicedWasserstein
from riskdiff.evaluation.metrics.predictive import predictive_score
from riskdiff.evaluation.metrics.space import Space
from riskdiff.runs import config
from riskdiff.seeds import seeded

PROBLEMS = [
    "data=magic corruption=cells",
    "data=mixture noise=cauchy",
    "data=abalone corruption=rows noise=laplace",
    "data=breast_cancer corruption=missing30",
]
RUNS = [
    *(
        f"method={method} trainer.max_steps={steps}"
        for method in ("standard", "risk_sensitive", "posterior")
        for steps in (30, 120, 500)
    ),
    *(f"method=xd method.max_components={most} method.iterations=12" for most in (1, 4)),
]
SMALL = "seed=1 samples=2000 backbone.width=64 data.batch_size=128 sampler.steps=16"


def scores(overrides: list[str]) -> dict[str, float]:
    cfg = config.compose([*SMALL.split(), "trainer.enable_progress_bar=false", *overrides])
    data, method, sampler = pieces = config.build(cfg)
    config.train(cfg, pieces)
    codec, space = data.splits.codec, Space(data.tables.reference)
    with seeded(cfg.seed, "evaluation"):
        samples = codec.decode(method.sample(sampler, cfg.samples))
    sets, held_out = (space(samples), space(data.tables.reference)), data.splits.validation
    return {
        "val_score": predictive_score(codec.encode(samples).x, held_out, codec, method.noise),
        "auc": DetectorAUC().between(*sets),
        "sliced_wasserstein": SlicedWasserstein().between(*sets),
    }


def correlations(problem: str, overrides: list[str]) -> dict[str, str]:
    runs = pd.DataFrame([scores([*f"{problem} {run}".split(), *overrides]) for run in RUNS])
    print(runs.set_axis(RUNS).round(3).to_string(), file=sys.stderr)
    ranks = runs.corr("spearman")
    return {
        "Problem": f"`{problem}`",
        "With `auc`": f"{ranks.val_score.auc:.2f}",
        "With the distance": f"{ranks.val_score.sliced_wasserstein:.2f}",
        "Those two with each other": f"{ranks.auc.sliced_wasserstein:.2f}",
    }


if __name__ == "__main__":
    overrides = sys.argv[1:]
    named = [line for line in overrides if line.startswith("data=")]
    print_markdown([correlations(problem, overrides) for problem in named or PROBLEMS])
