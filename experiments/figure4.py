"""Figure 4: Cauchy noise on the mixture, with the VE SDE.

python experiments/figure4.py [OVERRIDE...]
"""

from mixture_panels import mixture_panels
from scripting import publish, run_sweep

if __name__ == "__main__":
    publish(mixture_panels(run_sweep("figure4")), "figure4")
