import re

import numpy as np
import pandas as pd
import pytest
import torch

from riskdiff.data.series import EventsData
from riskdiff.data.table import TableData
from riskdiff.errors import InputError
from riskdiff.evaluation.reports.copying import nearness
from riskdiff.evaluation.reports.fit_page import fit_report
from riskdiff.observation.batch import Batch
from riskdiff.series.grid import Clock, to_events

RNG = np.random.default_rng(0)


def table():
    return TableData(frame=pd.DataFrame(RNG.normal(size=(300, 5))), reference=0, validation=0)


def series():
    events = to_events(np.arange(200), ["a", "b"], Clock(12), value=RNG.normal(size=(200, 2, 12)))
    return EventsData(frame=events, hours=12, reference=0)


def row_of(page, title):
    line = next(line for line in page.splitlines() if f"<th>{title}" in line)
    return [float(cell) for cell in re.findall(r'"number">(-?[\d.]+)', line)]


@pytest.mark.parametrize("copies", [True, False])
@pytest.mark.parametrize(("make", "figures"), [(table, 3), (series, 5)])
def test_the_report_warns_of_copies_and_only_of_them(make, figures, copies):
    data = make()
    train = data.splits.train.x
    generated = train + 0.01 * torch.randn_like(train) if copies else torch.randn_like(train)
    page, cautions = fit_report(generated, data)
    assert len(cautions) == copies
    assert (f"copies training {data.unit}" in page) == copies
    assert page.count("<img") == figures and "noisy, and" not in page


@pytest.mark.parametrize(("gap_share", "least"), [(0.25, 0.24), (0.8, 0.15)])
def test_copies_are_counted_through_the_gaps(gap_share, least):
    rows, gaps = torch.randn(400, 240), torch.rand(400, 240) < gap_share
    samples = torch.cat([rows[-100:] + 0.05 * torch.randn(100, 240), torch.randn(300, 240)])
    near = nearness(samples, Batch(rows * ~gaps, torch.where(gaps, torch.inf, 0)))
    assert least <= near.shares[0] <= 0.26 and near.shares[1] < 0.02 and near.copies


@pytest.mark.parametrize("columns", [1, 3])
def test_values_that_the_columns_give_by_chance_are_no_copies(columns):
    rows = torch.randn(300, 1) if columns == 1 else torch.randint(7, (300, 3)).float()
    assert not nearness(
        rows[torch.randint(300, (1000, columns)), range(columns)], Batch.exact(rows)
    ).copies


def test_rows_that_repeat_in_the_data_are_no_copies():
    rows = torch.randn(10, 4).repeat(20, 1)
    assert nearness(rows, Batch.exact(rows)).shares == (0, 0)


def test_true_rows_score_as_real_ones_on_the_exact_cells_of_a_damaged_table():
    def clean(rows=2000):
        x = RNG.normal(size=rows)
        return pd.DataFrame({"high": np.where(x > 0, "yes", "no"), "x": x, "y": x**2})

    error = RNG.choice([0, 3], 2000)
    frame = clean().assign(x=lambda t: t.x + error * RNG.normal(size=2000), x_err=error)
    frame["y"] = frame.y.mask(RNG.random(2000) < 0.3)
    data = TableData(frame=frame, reference=0, target="high")
    page, _ = fit_report(data.codec.encode(clean().assign(x_err=0)).x, data)
    samples, real, exact_samples, exact_real = row_of(page, "Column shapes")
    assert samples > real + 2 and exact_samples == pytest.approx(exact_real, abs=2.5)
    *_, exact_samples, exact_real = row_of(page, "Predicting high")
    assert exact_samples == pytest.approx(exact_real, abs=0.04)
    assert "Judge by the exact cells" in page


def test_a_target_that_is_no_column_is_refused_before_training():
    with pytest.raises(InputError, match=r"data\.target is 'z'"):
        TableData(frame=pd.DataFrame({"x": RNG.normal(size=30)}), target="z").split()
