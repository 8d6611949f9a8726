"""What each part of `posterior` is worth: some runs of `recovery`, with one option changed.

python experiments/ablation.py [OVERRIDE...]
"""

from scripting import print_markdown, run_sweep

CASES = ["method=posterior", "data=telemonitoring", "corruption=missing30,rows,all"]
CHANGES = [
    "method.components=1",
    "method.mixtures=1",
    "method.guess_weight=1",
    "method.evidence_share=0",
]


def scores(*overrides: str) -> dict[str, str]:
    runs = run_sweep("recovery", *CASES, *overrides)
    return {f"`{run.option('corruption')}`": f"{run.metrics['auc']:.3f}" for run in runs}


if __name__ == "__main__":
    lines = [{"Change": "None"} | scores()]
    for number, change in enumerate(CHANGES):
        folder = f"hydra.sweep.dir=runs/ablation/{number}"
        lines.append({"Change": f"`{change}`"} | scores(change, folder))
    print_markdown(lines)
