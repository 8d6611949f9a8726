"""Fill hidden readings of PhysioNet 2012: `riskdiff.fit(...).denoise` against the GP.

    python experiments/series_gaps.py [--out runs/series_gaps] [--stays 300] [OVERRIDE...]

Both learn from the training stays. In stays that neither has seen, 10% of the readings are hidden
and predicted from the rest. Errors are in each variable's standard deviations. Both sides give
draws at the data's precision, and are scored in the same way. The GP's are cheap, so it gives more.
One stay, with a forecast of its last hours, is drawn as docs/figures/series_gaps.png.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from hydra.utils import instantiate
from matplotlib.figure import Figure
from scripting import publish

import riskdiff
from riskdiff.evaluation.reports.style import GENERATED, TRAINING, canvas, plain_text
from riskdiff.observation.batch import Batch
from riskdiff.runs.config import compose
from riskdiff.series.grid import to_grid
from riskdiff.series.series_codec import SeriesCodec

VARIABLES = ["HR", "NISysABP", "NIDiasABP", "Temp", "Glucose"]
HIDDEN_SHARE = 0.1
FORECAST_FROM = 36
GP_DRAWS = 500


def as_events(rows: Batch, codec: SeriesCodec) -> pd.DataFrame:
    """Return every cell as an event, with an empty value in a gap."""
    # A held-out reading may lie outside the range of the training ones.
    scales = {name: replace(s, low=-np.inf, high=np.inf) for name, s in codec.scales.items()}
    events = replace(codec, scales=scales).decode(rows.x)
    gaps = rows.gaps.unflatten(1, codec.layout.shape).swapaxes(1, 2).flatten().numpy()
    return events.assign(value=events["value"].mask(gaps))


def hide(rows: Batch, cells: torch.Tensor) -> Batch:
    return Batch(rows.x * ~cells, rows.risk.masked_fill(cells, torch.inf))


def model_draws(model: riskdiff.Model, rows: Batch, codec: SeriesCodec, draws: int) -> np.ndarray:
    """Return (draws, series, variables, hours)."""
    copies = model.denoise(as_events(rows, codec), draws=draws, seed=0).groupby("_draw")
    return np.stack([to_grid(copy, codec.names, codec.clock)[0] for _, copy in copies])


def scores(draws: np.ndarray, truth: np.ndarray) -> dict[str, np.ndarray]:
    """Score (draws, readings) against each reading. The CRPS is the unbiased ensemble form."""
    count, ordered = len(draws), np.sort(draws, axis=0)
    half_spread = (2 * np.arange(count) - count + 1) @ ordered / (count * (count - 1))
    low, high = np.quantile(draws, [0.05, 0.95], axis=0, method="weibull")
    return {
        "mae": abs(draws.mean(0) - truth),
        "crps": abs(draws - truth).mean(0) - half_spread,
        "coverage_90": (low <= truth) & (truth <= high),
    }


def compare(draws: dict[str, np.ndarray], truth: np.ndarray, hidden: np.ndarray) -> pd.DataFrame:
    """Score each side's (draws, hidden readings), in all and by variable."""
    variable = hidden.nonzero()[1]
    deviation, names = np.nanstd(truth, axis=(0, 2))[variable], np.array(VARIABLES)[variable]
    tables = {}
    for side, drawn in draws.items():
        each = pd.DataFrame(scores(drawn / deviation, truth[hidden] / deviation))
        tables[side] = pd.concat([each.mean().to_frame("all").T, each.groupby(names).mean()])
    return pd.concat(tables, axis=1)


def draw_stay(draws: np.ndarray, truth: np.ndarray, given: np.ndarray) -> Figure:
    figure, axes = canvas(len(VARIABLES), 1, size=(8, 1.45))
    hours = np.arange(truth.shape[1])
    for i, ax in enumerate(axes.flat):
        low, high = np.quantile(draws[:, i], [0.05, 0.95], axis=0)
        ax.fill_between(hours, low, high, color=GENERATED, alpha=0.2, lw=0, label="90% of draws")
        ax.plot(hours, draws[:, i].mean(0), color=GENERATED, lw=1, label="mean")
        ax.plot(hours[given[i]], truth[i, given[i]], "o", color="black", ms=3, label="given")
        ax.plot(hours[~given[i]], truth[i, ~given[i]], "x", color=TRAINING, ms=5, label="hidden")
        ax.axvline(FORECAST_FROM - 0.5, color="grey", ls=":", label="forecast from here")
        ax.set_ylabel(VARIABLES[i])
    ax.set_xlabel("hour")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/series_gaps"))
    parser.add_argument("--stays", type=int, default=300, help="held-out stays to fill")
    parser.add_argument("--draws", type=int, default=32)
    parser.add_argument("overrides", nargs="*", help="for riskdiff.fit")
    args = parser.parse_args()
    torch.manual_seed(0)

    data = instantiate(compose(["data=physionet2012"]).data, variables=VARIABLES, _convert_="all")
    codec, stays = data.codec, data.splits.reference.take(slice(args.stays))
    training = as_events(data.splits.train, codec).dropna()
    model = riskdiff.fit(training, series=True, seed=0, overrides=args.overrides)

    hidden = ~stays.gaps & (torch.rand(stays.x.shape) < HIDDEN_SHARE)
    given = hide(stays, hidden)
    mean, deviation = data.interpolator.impute(given)
    truth, _ = to_grid(as_events(stays, codec), codec.names, codec.clock)
    cells = hidden.numpy().reshape(truth.shape)
    gp_draws = (codec.in_units(torch.normal(mean, deviation)) for _ in range(GP_DRAWS))
    draws = {
        "riskdiff": model_draws(model, given, codec, args.draws)[:, cells],
        "gp": np.stack([drawn[cells] for drawn in gp_draws]),
    }
    table = compare(draws, truth, cells)
    args.out.mkdir(parents=True, exist_ok=True)
    table.to_csv(args.out / "results.csv")
    print(f"{int(hidden.sum()):,} hidden readings in {stays.rows} stays\n{table.round(3)}")

    # The stay shown is chosen by its readings alone: the first with five or more of each variable.
    shown = int(((~np.isnan(truth)).sum(2).min(1) >= 5).argmax())
    future = (torch.arange(codec.clock.steps) >= FORECAST_FROM).repeat(len(VARIABLES))
    stay = hide(given.take(slice(shown, shown + 1)), future)
    seen = ~stay.gaps.view(codec.layout.shape).numpy()
    drawn = model_draws(model, stay, codec, 3 * args.draws)[:, 0]
    with plain_text():
        publish(draw_stay(drawn, truth[shown], seen), "series_gaps")


if __name__ == "__main__":
    main()
