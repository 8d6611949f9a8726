"""Figure 5: PRD curves on Telemonitoring, averaged over seeds. The runs are those of Table 1.

python experiments/figure5.py [OVERRIDE...]
"""

import pandas as pd
from scripting import publish, run_sweep

from riskdiff.evaluation.reports.figures import draw_prd_floor
from riskdiff.evaluation.reports.runs import Run
from riskdiff.evaluation.reports.style import canvas, plain_text

METHODS = "standard,risk_conditional,risk_sensitive,xd"


@plain_text()
def draw(runs: list[Run]) -> None:
    curves = pd.concat(
        run.table("prd.csv").assign(sde=run.option("sde"), method=run.option("method"))
        for run in runs
    )
    figure, grid = canvas(2, curves.sde.nunique(), size=(4.2, 3.0))
    for (whole, corner), (sde, some) in zip(grid.T, curves.groupby("sde", sort=False), strict=True):
        for axes in (whole, corner):
            for method, seeds in some.groupby("method", sort=False):
                mean = seeds.groupby(level=0).mean(numeric_only=True)
                axes.plot(mean.recall, mean.precision, linewidth=1.2, label=method)
            draw_prd_floor(axes, mean)
        whole.set(title=f"{sde.upper()} SDE")
        corner.set(title="its upper right corner", xlim=(0.8, 1.005), ylim=(0.8, 1.005))
    grid[0, 0].legend(loc="lower left")
    publish(figure, "figure5")


if __name__ == "__main__":
    draw(run_sweep("table1", "data=telemonitoring", f"method={METHODS}"))
