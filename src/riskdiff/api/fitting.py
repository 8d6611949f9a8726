"""From a user's table to a model, by the same path as any run."""

import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Unpack, cast, overload

import pandas as pd
from omegaconf import DictConfig

from riskdiff.api.arguments import (
    Risk,
    Table,
    array_arguments,
    configure,
    data_arguments,
    frame_with_risks,
)
from riskdiff.api.model import Model
from riskdiff.arrays.recognising import holds_arrays
from riskdiff.columns.sizes import SMALL_TABLE
from riskdiff.data.array_data import ArrayData
from riskdiff.data.own import OwnData
from riskdiff.devices import Device, choose_device
from riskdiff.evaluation.array_check import REPORTED_CELLS, check_arrays
from riskdiff.evaluation.reports.fit_page import fit_report
from riskdiff.evaluation.scoring import with_own_gaps
from riskdiff.evaluation.solver import shortest_solver
from riskdiff.host import isolated
from riskdiff.inference.listing import Listing, cut_columns
from riskdiff.methods import XD, Posterior
from riskdiff.methods.ensemble_fit import EnsembleFit
from riskdiff.mixtures.bayesian.sampler import suits
from riskdiff.runs import config
from riskdiff.seeds import seeded
from riskdiff.store import Saved
from riskdiff.tables.reader import Reading, reading_in

log = logging.getLogger(__name__)

SMALL_TABLE_CHAINS = 20
REPORT_ROWS = 2000
REPORT_CELLS = 150_000
"""Wide rows are slow to sample, so the report takes as few as a quarter of `REPORT_ROWS`."""


@overload
def fit(*args: Any, dry_run: Literal[True], **options: Any) -> pd.DataFrame: ...
@overload
def fit(*args: Any, **options: Any) -> Model: ...
@isolated()  # type: ignore[misc]
def fit(
    frame: Table,
    risk: Risk = None,
    noise: str = "gaussian",
    seed: int = 0,
    overrides: Sequence[str] = (),
    *,
    schema: str | Path | None = None,
    series: bool = False,
    hours: float | None = None,
    statics: Table | None = None,
    id: str | int | None = None,
    time: str | int | None = None,
    step: float | None = None,
    length: int | None = None,
    errors: str | None = None,
    blunders: bool = False,
    weight: str | int | None = None,
    repeats: str | int | None = None,
    ensemble: int | None = None,
    cut: Mapping[Any, Any] | None = None,
    dry_run: bool = False,
    device: Device = None,
    minutes: float | None = None,
    **reading: Unpack[Reading],
) -> Model | pd.DataFrame:
    """Learn the distribution of the clean rows behind a noisy, incomplete table.

    Args:
        frame: A DataFrame, or the path of a file. An empty cell is missing. Images and spectra
            are a dict of arrays with the keys `x`, `err`, `kernel` or `matrix`, or a file of them.
        risk: The scale of each cell's noise in its column's units, where `<column>_err` columns
            do not give it: a DataFrame with the table's index and any of its columns, or an array
            of its shape. 0 is exact. For images or spectra with no `err`, it is one number.
        noise: The family of the noise: gaussian, cauchy, laplace or student_t.
        seed: The same seed gives the same model on one machine.
        overrides: Hydra overrides, such as "method=xd" or "trainer.max_steps=500".
        schema: A YAML file that states column kinds and risk columns.
        series: Whether `frame` holds the events `id, time, variable, value`, or a row a visit.
        hours: The length of a series, in hours.
        statics: The series' attributes and outcomes, with a row for each id.
        id: The column that names the series, if it is not "id".
        time: The column of times or dates, if it is not "time".
        step: The width of a step in the unit of the times, or in days for dates.
        length: The number of steps.
        errors: "learn" if the stated errors may be wrong by a factor for each column.
        blunders: Whether a few cells are plain wrong, with nothing to mark them.
        weight: The column that says how many of the population a row stands for.
        repeats: The column whose value is shared by the rows that measure one object.
        ensemble: Such as 20, for intervals from `estimate`, `regress`, `summary` and `pool`.
        cut: Such as `{"flux": (1, None)}`, if a row is listed only where its measured value lay in
            that range. The model is then of the population before the cut.
        dry_run: Do not train, and return what was understood of each column.
        device: "cpu", "cuda" or such as "cuda:1". The default is a GPU if there is one.
        minutes: About the longest that training may take. The result then depends on the clock.
        reading: For a file: `decimal`, `header_line`, `no_header`, `encoding` and `sheet`.

    Returns:
        The trained `Model`. With `dry_run`, a DataFrame with a row for each column.

    Raises:
        InputError: If the table or an option cannot be used. The message names the remedy.
    """
    cfg = configure(
        noise,
        seed,
        overrides,
        schema,
        series,
        hours,
        {"statics": statics, "id": id, "time": time, "step": step, "length": length},
        arrays := holds_arrays(frame),
        errors=errors,
        blunders=blunders,
        weight=weight,
        repeats=repeats,
        ensemble=ensemble,
        cut=cut,
    )
    use_machine(cfg, device, minutes)
    if arrays:
        given = array_arguments(cfg, frame, risk, reading)
    else:
        table = frame_with_risks(frame, risk, **reading_in(cfg.data) | reading)
        given = data_arguments(table, statics, reading)
    pieces = config.build(cfg, rejoin=True, **given)
    return cast(OwnData, pieces.data).summary() if dry_run else learn(cfg, pieces)


def use_machine(cfg: DictConfig, device: Device, minutes: float | None) -> None:
    if minutes is not None:
        cfg.trainer.minutes = minutes
    if device is not None:
        cfg.trainer.accelerator = str(choose_device(device))


def learn(
    cfg: DictConfig,
    pieces: config.Pieces,
    keep: Callable[[Model], None] = lambda model: None,
    checkpoint: Path | None = None,
) -> Model:
    """Train, pass the model to `keep`, and only then compare some samples with the data."""
    config.train(cfg, pieces, checkpoint=checkpoint)
    method = pieces.method
    with seeded(cfg.seed, "small table"):
        is_small = _fall_back(pieces)
    hurried = method.step_limit or method.budget or is_small
    if cfg.sampler.get("steps", 0) is None and not hurried:
        with seeded(cfg.seed, "solver"):
            pieces = pieces._replace(sampler=shortest_solver(method.model))
    saved = Saved.trained(cfg, pieces.method, pieces.sampler, pieces.data.splits.codec)
    keep(Model(saved))
    try:
        with seeded(cfg.seed, "report"):
            page, cautions = _report(pieces)
    except Exception as error:  # A page of figures is not worth the training.
        page, cautions = None, [f"The model has no report, which failed with {error!r}."]
    if cut_columns(saved.codec):
        with seeded(cfg.seed, "cut"):
            cautions += Listing(cast(Any, saved.codec), saved.model, saved.sampler).cautions()
    for caution in cautions:
        warnings.warn(caution, stacklevel=3)
    return Model(replace(saved, report=page))


def _fall_back(pieces: config.Pieces) -> bool:
    """No one fit suits a few rows, so let the mixtures that they allow draw for the model."""
    method, splits = pieces.method, pieces.data.splits
    if method.layout.is_array:
        return False
    model, rows = method.model, splits.train.join(splits.validation)
    is_ours = type(method) in (Posterior, XD)
    if not (is_ours and rows.rows <= SMALL_TABLE and suits(rows, model.layout)):
        return False
    if not (asked := bool(model.mixture_draws)):
        EnsembleFit(model, rows, SMALL_TABLE_CHAINS).run()
    model.mixture_draws.stand_in(asked)
    log.info("With %d rows, the model is an average over Gaussian mixtures.", rows.rows)
    return True


def _report(pieces: config.Pieces) -> tuple[str, list[str]]:
    data, method, sampler = pieces
    if isinstance(data, ArrayData):
        codec: Any = data.splits.codec
        found = check_arrays(codec, method.model, sampler, data.arrays, REPORTED_CELLS)
        return found.page(), found.faults
    rows = min(REPORT_ROWS, max(REPORT_ROWS // 4, REPORT_CELLS // data.splits.codec.layout.cells))
    generated = method.sample(sampler, rows)
    if cut_columns(codec := cast(Any, data.splits.codec)):  # The page compares with listed rows.
        generated = Listing(codec, method.model, sampler).sample(rows)
    return fit_report(generated, cast(OwnData, data), with_own_gaps(method, REPORT_ROWS))
