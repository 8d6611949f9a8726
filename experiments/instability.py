"""The instability measure (Eq. 14) over time, for each noise family.

python experiments/instability.py
"""

import torch
from scripting import publish

from riskdiff.diffusion.instability import instability
from riskdiff.evaluation.reports.style import GENERATED, REAL, canvas, plain_text
from riskdiff.runs.config import compose, make

FAMILIES = ("gaussian", "laplace", "student_t", "cauchy")
SDES = ("vp", "ve")
RISK = torch.ones(2)


@plain_text()
def main() -> None:
    t = torch.linspace(0, 1, 401)
    figure, grid = canvas(len(SDES), len(FAMILIES), size=(2.5, 2.0))
    for row, sde_name in zip(grid, SDES, strict=True):
        for axes, family in zip(row, FAMILIES, strict=True):
            cfg = compose([f"sde={sde_name}", f"noise={family}"])
            sde, noise = make(cfg.sde), make(cfg.noise)
            ordinary = instability(sde, noise, RISK, t, psi=torch.zeros_like(RISK))
            least = instability(sde, noise, RISK, t)
            start = sde.interval_start(noise.psi(RISK)).item()
            axes.plot(t, ordinary, "--", color=REAL, label="ordinary SDE")
            axes.plot(t, least, color=GENERATED, label="risk-sensitive SDE")
            axes.axvspan(start, 1, color=GENERATED, alpha=0.08, lw=0, label="times trained on")
            axes.text(0.98, least[-1], f"{least[-1] / ordinary[-1]:.1%} left\n", ha="right")
            axes.set(title=f"{family}, {sde_name.upper()}", xlabel="t", xlim=(0, 1))
            axes.set_ylim(-0.04 * ordinary[0].item(), 1.08 * ordinary[0].item())
        row[0].set_ylabel("instability at r = (1, 1)")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    publish(figure, "instability")


if __name__ == "__main__":
    main()
