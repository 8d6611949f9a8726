"""What each part of `posterior` is worth: some runs of `recovery`, with one option changed.

python experiments/ablation.py [OVERRIDE...]
"""

from collections import defaultdict

import numpy as np
from scripting import print_markdown, run_sweep

CASES = ["method=posterior", "data=abalone", "corruption=rows", "seed=0,1,2"]
BUDGET = ["trainer.max_steps=1200", "method.mixture_steps=300", "sampler=exponential"]
CHANGES = [
    "method.cascade=false",
    "method.components=1",
    "method.guess_weight=1",
]


def scores(folder: str, *overrides: str) -> dict[str, str]:
    found = defaultdict(list)
    for run in run_sweep("recovery", *CASES, *BUDGET, *overrides, f"hydra.sweep.dir={folder}"):
        found[f"`{run.option('corruption')}`"].append(run.metrics["auc"])
    return {case: f"{np.mean(auc):.3f} ± {np.std(auc, ddof=1):.3f}" for case, auc in found.items()}


if __name__ == "__main__":
    lines = [{"Change": "None"} | scores("runs/ablation/none")]
    for change in CHANGES:
        folder = f"runs/ablation/{change.removeprefix('method.').partition('=')[0]}"
        lines.append({"Change": f"`{change}`"} | scores(folder, change))
    print_markdown(lines)
