"""Figure 3: Gaussian noise on the mixture, with the VP SDE.

python experiments/figure3.py [OVERRIDE...]
"""

from mixture_panels import mixture_panels
from scripting import publish, run_sweep

if __name__ == "__main__":
    publish(mixture_panels(run_sweep("figure3")), "figure3")
