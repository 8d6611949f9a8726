"""The figures and pictures of docs/kepler.md.

python experiments/kepler.py koi.csv [--out runs/kepler] [OVERRIDE...]

The model is kept under --out: delete it to fit it again.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import linregress
from scripting import publish

import riskdiff
from riskdiff.evaluation.reports.check_page import calibration
from riskdiff.evaluation.reports.style import GENERATED, REAL, canvas, plain_text

COLUMNS = {"radius": "koi_prad", "period": "koi_period", "temperature": "koi_steff"}
EDGES = np.arange(-0.3, 1.35, 0.05)


def planets(koi: pd.DataFrame) -> pd.DataFrame:
    koi, table = koi.query("koi_disposition == 'CONFIRMED' and koi_prad_err1 > 0"), {}
    for name, column in COLUMNS.items():
        table[name] = np.log10(koi[column])
        for end in ("_err1", "_err2"):
            table[name + end] = np.log10(1 + koi[column + end] / koi[column])
    return pd.DataFrame(table)


@plain_text()
def draw(table: pd.DataFrame, copies: list[pd.DataFrame], found: dict) -> None:
    shares = np.array([np.histogram(copy["radius"], EDGES)[0] for copy in copies]) / len(table)
    band = 100 * riskdiff.pool(shares, shares * (1 - shares) / len(table))
    figure, ((panel,),) = canvas(size=(6.4, 3.2))
    listed, middles = np.histogram(table["radius"], EDGES)[0], 10 ** (EDGES[:-1] + 0.025)
    panel.stairs(100 * listed / len(table), 10**EDGES, color=REAL, label="as listed")
    panel.plot(middles, band["estimate"], color=GENERATED, label="deconvolved")
    shade = {"color": GENERATED, "alpha": 0.2, "linewidth": 0, "label": "95% band"}
    panel.fill_between(middles, band["low"].clip(lower=0), band["high"], **shade)
    panel.set(xscale="log", xlabel="radius, in Earth radii", ylabel="% of planets in 0.05 dex")
    panel.set_xticks(ticks := [0.5, 1, 1.5, 2, 3, 4, 6, 10, 20], map(str, ticks))
    panel.minorticks_off()
    panel.legend()
    publish(figure, "kepler_radii")
    publish(calibration(pd.DataFrame(found["columns"]).T.astype(float)), "kepler_check")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("koi", type=Path, help="the cumulative table of Kepler Objects of Interest")
    parser.add_argument("overrides", nargs="*", help="for riskdiff.fit")
    parser.add_argument("--out", type=Path, default=Path("runs/kepler"))
    args = parser.parse_intermixed_args()
    table, folder = planets(pd.read_csv(args.koi, comment="#")), args.out / "model"
    if not folder.exists():
        riskdiff.fit(table, ensemble=10, overrides=args.overrides).save(folder)
    model = riskdiff.load(folder)
    print(json.dumps(found := model.check(table, out=args.out / "check")))
    copies = [copy for _, copy in model.denoise(table, draws=20).groupby("_draw")]
    draw(table, copies, found)

    listed, *fits = (linregress(rows["temperature"], rows["radius"]) for rows in (table, *copies))
    print(f"The slope as listed: {listed.slope:.3f} ± {listed.stderr:.3f}. Pooled:")
    print(riskdiff.pool([fit.slope for fit in fits], [fit.stderr**2 for fit in fits]).round(3))


if __name__ == "__main__":
    main()
