"""Figure 2: from the start of the stability interval, noisy and clean rows have one distribution.

python experiments/figure2.py

Both forward SDEs are simulated step by step, so the picture owes nothing to their kernels.
"""

import math

import torch
from scripting import publish
from torch import Tensor

from riskdiff.data.mixture import Mixture
from riskdiff.diffusion.sde import VP
from riskdiff.evaluation.metrics import SlicedWasserstein
from riskdiff.evaluation.reports.style import GENERATED, TRAINING, canvas, plain_text
from riskdiff.observation.noise import Gaussian

ROWS = 10_000
STEPS = 1000
TIMES = (0.0, 0.13, 0.26, 0.5, 1.0)
RISK = 1.0


def simulate(sde: VP, x: Tensor, psi: Tensor) -> list[Tensor]:
    """Return x at each of TIMES, by Euler-Maruyama."""
    states, shown = [], [round(time * STEPS) for time in TIMES]
    for step in range(STEPS + 1):
        if step in shown:
            states.append(x)
        t = torch.tensor((step + 0.5) / STEPS)
        x = x + sde.f(t) * x / STEPS + sde.g(t, psi) * torch.randn_like(x) / math.sqrt(STEPS)
    return states


@plain_text()
def main() -> None:
    torch.manual_seed(0)
    sde, noise = VP(), Gaussian()
    psi = noise.psi(torch.full((1, 2), RISK))
    first, second, third = (
        torch.tensor(Mixture(ROWS).load().to_numpy()).float()[torch.randperm(ROWS)]
        for _ in range(3)
    )
    clean, other = simulate(sde, first, 0 * psi), simulate(sde, second, 0 * psi)
    noisy = simulate(sde, third + RISK * noise.sample(third.shape), psi)

    figure, grid = canvas(2, len(TIMES), size=(2.0, 2.2))
    distance = SlicedWasserstein().between
    for (top, bottom), t, a, b, c in zip(grid.T, TIMES, clean, noisy, other, strict=True):
        top.scatter(*a[:3000].T, s=2, c=GENERATED, alpha=0.4, linewidths=0)
        bottom.scatter(*b[:3000].T, s=2, c=TRAINING, alpha=0.4, linewidths=0)
        top.set_title(f"t = {t:g}")
        bottom.set_xlabel(f"distance {distance(b, a):.3f}\nclean to clean {distance(c, a):.3f}")
    for axes in grid.flat:
        axes.set(xlim=(-8, 8), ylim=(-8, 8), xticks=[], yticks=[], aspect="equal")
    grid[0, 0].set_ylabel("clean rows\nVP SDE")
    grid[1, 0].set_ylabel(f"noisy rows, r = {RISK:g}\nrisk-sensitive VP SDE")
    figure.suptitle(f"The stability interval starts at t = {sde.interval_start(psi).item():.3f}")
    publish(figure, "figure2")


if __name__ == "__main__":
    main()
