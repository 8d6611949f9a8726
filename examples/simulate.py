"""Write the small simulated files that the manual's examples read.

python examples/simulate.py FOLDER
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

Rng = np.random.Generator


def measured(rng: Rng, name: str, truth: np.ndarray, low: float, high: float) -> dict:
    """Return a noisy column, and its error bars of sizes from `low` to `high`."""
    error = rng.uniform(low, high, len(truth)).round(3)
    return {name: rng.normal(truth, error).round(3), f"{name}_err": error}


def line(rng: Rng) -> pd.DataFrame:
    """y = 1 + 2x with an intrinsic scatter of 1, and errors on both axes."""
    x = rng.normal(size=100)
    y = rng.normal(1 + 2 * x, 1)
    return pd.DataFrame(measured(rng, "x", x, 0.2, 0.7) | measured(rng, "y", y, 0.2, 0.7))


def trials(rng: Rng) -> pd.DataFrame:
    """Log risk ratios with a mean of -0.5 and a tau of 0.4."""
    names = {"trial": [f"Trial {letter}" for letter in "ABCDEFGHIJKLMNO"]}
    return pd.DataFrame(names | measured(rng, "log_rr", rng.normal(-0.5, 0.4, 15), 0.1, 0.5))


def water(rng: Rng) -> pd.DataFrame:
    """Log-normal concentrations with a median of 2 and a mean of 3.3, under two limits."""
    lead, limit = rng.lognormal(np.log(2), 1, 120).round(2), rng.choice([1, 2], 120)
    return pd.DataFrame({"lead": np.where(lead < limit, [f"<{x}" for x in limit], lead)})


def sources(rng: Rng) -> pd.DataFrame:
    """A catalogue that lists a source only if its measured flux is at least 1."""
    table = pd.DataFrame(measured(rng, "flux", rng.normal(1.5, 0.6, 500), 0.2, 0.4))
    return table.query("flux >= 1")


def shells(rng: Rng, rows: int = 500) -> pd.DataFrame:
    """A category, two measurements and a count, with error bars on one and gaps in two."""
    rings = 3 + rng.poisson(rng.gamma(6, 1.2, rows))
    sex = np.where(rng.normal(rings, 2) < 9, "I", rng.choice(["F", "M"], rows))
    length = 0.7 * (1 - np.exp(-rings / 8)) * rng.lognormal(0, 0.08, rows)
    weight = (5 * length**3 * rng.lognormal(0, 0.1, rows)).round(3)
    table = pd.DataFrame({"sex": sex} | measured(rng, "length", length, 0.01, 0.06))
    rest = pd.DataFrame({"weight": weight, "rings": pd.array(rings, "Int64")})
    return table.join(rest.mask(rng.random(rest.shape) < 0.1))


def sales(rng: Rng) -> pd.DataFrame:
    """The total follows from the other columns."""
    price, count = rng.uniform(2, 50, 200).round(2), rng.integers(1, 10, 200)
    discount = rng.choice([0, 5, 10, 20], 200)
    total = (price * count * (1 - discount / 100)).round(2)
    return pd.DataFrame({"unit price": price, "count": count, "discount": discount, "total": total})


def stays(rng: Rng, count: int, first: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A day of two signals, each read in 40% of the hours. The sicker patients die more often."""
    ids, age = [f"{first + i:03}" for i in range(count)], rng.integers(20, 90, count)
    illness = rng.normal(size=(count, 1)) + rng.normal(0, 0.2, (count, 24)).cumsum(axis=1)
    died = rng.normal(illness[:, -1] + (age - 55) / 30, 0.5) > 1
    signals = [rng.normal(85 + 10 * illness, 3).round(), rng.normal(37.3 + illness / 2, 0.2)]
    cells = pd.MultiIndex.from_product([ids, range(24), ["HR", "Temp"]])
    events = pd.Series(np.stack(signals, axis=2).ravel().round(1), cells, name="value")
    events = events[rng.random(len(events)) < 0.4].rename_axis(["id", "time", "variable"])
    return events.reset_index(), pd.DataFrame({"id": ids, "age": age, "died": 1 * died})


def visits(rng: Rng) -> pd.DataFrame:
    """A trial with up to six monthly visits, in which the drug slows a rise in bilirubin."""
    patient, month = (np.arange(6) < rng.integers(2, 7, (80, 1))).nonzero()
    treated = patient % 2 == 1
    logs = rng.normal(0, 0.6, 80)[patient] + np.where(treated, 0.02, 0.15) * month
    table = {"patient": patient, "day": 30 * month, "arm": np.where(treated, "drug", "placebo")}
    return pd.DataFrame(table | {"bilirubin": rng.lognormal(logs, 0.15).round(2)})


def spectra(rng: Rng) -> dict[str, np.ndarray]:
    """One emission line of any height and place. Each spectrum has its own depth."""
    place, height = rng.uniform(6, 26, (500, 1)), rng.lognormal(0, 0.3, (500, 1))
    clean = 1 + height * np.exp(-0.5 * ((np.arange(32) - place) / 2) ** 2)
    error = rng.uniform(0.1, 0.3, (500, 1))
    return {"x": rng.normal(clean, error), "err": error}


def write(folder: Path) -> None:
    makers = line, trials, water, sources, shells, sales, visits
    tables = {make.__name__: make(np.random.default_rng(0)) for make in makers}
    tables["events"], tables["statics"] = stays(rng := np.random.default_rng(0), 300)
    events, statics = stays(rng, 5, first=300)
    tables["new_events"] = events.query("time < 12")
    tables["new_statics"] = statics.drop(columns="died")
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    np.savez(folder / "spectra.npz", **spectra(rng))
    print(f"Wrote {len(tables) + 1} files to {folder}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    write(parser.parse_args().folder)
