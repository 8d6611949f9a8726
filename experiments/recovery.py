"""How well each method recovers a clean table from heavy damage.

python experiments/recovery.py [OVERRIDE...]
"""

from scripting import publish, run_sweep

from riskdiff.evaluation.reports.runs import Results
from riskdiff.evaluation.reports.style import plain_text
from riskdiff.evaluation.reports.sweep_figures import overview

if __name__ == "__main__":
    sweep = Results(run_sweep("recovery"))
    with plain_text():
        publish(overview(sweep, "auc"), "recovery")
