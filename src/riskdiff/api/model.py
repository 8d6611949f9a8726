"""A trained model, in the user's own columns and units."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import pandas as pd
import torch

from riskdiff import store
from riskdiff.api.arguments import Risk, Table, frame_with_risks, statics_frame, whole_number
from riskdiff.api.array_arguments import open_arrays, refuse
from riskdiff.api.static_tables import Statics, StaticsOut
from riskdiff.arrays.array_codec import ArrayCodec
from riskdiff.arrays.array_writer import joined
from riskdiff.arrays.measured import Arrays
from riskdiff.codec import Codec
from riskdiff.columns.column_codec import ColumnCodec
from riskdiff.columns.stated_errors import Measurements
from riskdiff.devices import Device, choose_device, current
from riskdiff.errors import InputError
from riskdiff.files import check_writable
from riskdiff.host import isolated
from riskdiff.inference.conditions import Condition
from riskdiff.inference.denoising import Denoising
from riskdiff.inference.estimates import Estimation, as_sample
from riskdiff.inference.listing import Listing
from riskdiff.inference.quantities import Quantities, as_table, levels_of
from riskdiff.inference.regression import Regression
from riskdiff.inference.restoring import restored_parts
from riskdiff.inference.row_likelihood import RowLikelihood
from riskdiff.inference.sampling import sample_rows
from riskdiff.inference.tails import Tails
from riskdiff.seeds import seeded
from riskdiff.tables.reader import Reading
from riskdiff.tables.table_codec import TableCodec

CELLS_AT_ONCE = 250_000


class Model:
    """What `riskdiff.fit` and `riskdiff.load` return."""

    def __init__(self, saved: store.Saved) -> None:
        self._saved = saved

    @isolated()
    def sample(
        self,
        n: int,
        given: Mapping[Any, Any] | None = None,
        seed: int = 0,
        *,
        gaps: bool = False,
        cut: bool = False,
        statics_out: StaticsOut = None,
        device: Device = None,
    ) -> Any:
        """Return n clean rows, or n series.

        Args:
            n: How many to draw.
            given: Maps columns to a value, a category, or a closed range `(low, high)` in which
                None is an open end. The other columns follow their distribution under it.
            seed: The same seed gives the same rows on one machine.
            gaps: Leave cells empty where those of real rows would be.
            cut: Give the true values of rows whose measurements would pass the cut that `fit` was
                given. Otherwise the rows are of the population before it.
            statics_out: A file for the series' attributes, or True to return them.
            device: "cpu", "cuda" or such as "cuda:1". The default is a GPU if there is one.

        Returns:
            A DataFrame. With `statics_out=True`, a pair: the series, and their attributes. For
            arrays, a dict whose `x` holds them.
        """
        if isinstance(self._saved.codec, ArrayCodec):
            refuse(statics_out=statics_out)
            return joined(sample_parts(self._saved, n, given, seed, gaps, device, cut), n)
        kept = Statics(self._saved.codec, statics_out)
        parts = kept.take_from(sample_parts(self._saved, n, given, seed, gaps, device, cut))
        return kept.beside(pd.concat(parts, ignore_index=True))

    @isolated()
    def denoise(
        self,
        frame: Table,
        risk: Risk = None,
        draws: int | None = None,
        seed: int = 0,
        *,
        quantiles: Iterable[float] | None = None,
        above: Mapping[Any, float] | None = None,
        statics: Table | None = None,
        statics_out: StaticsOut = None,
        device: Device = None,
        **reading: Unpack[Reading],
    ) -> Any:
        """Return the table with an estimate of the truth in each noisy or missing cell.

        The estimate is the posterior mean (for a category, the mode), with the standard deviation
        in `<column>_err`. Exact cells, and columns that are not modelled, come back unchanged.

        Args:
            frame: Training rows or new ones. The rows of a file are numbered from 0.
            risk: As in `fit`.
            draws: Return so many complete copies instead, tagged by `_row` and `_draw`.
            seed: The same seed gives the same result on one machine.
            quantiles: Such as (0.05, 0.95), which adds `<column>_q0.05` and so on.
            above: Such as {"x": 1.5}, which adds `x_above`: the chance that the truth is greater.
            statics: What is known of the series' attributes.
            statics_out: As in `sample`. It gets estimates of the other attributes.
            device: As in `sample`.
            reading: As in `fit`.

        Returns:
            A DataFrame. For arrays, a dict of `x` and `err`, or of `x` as (rows, draws, ...).
        """
        if isinstance(codec := self._saved.codec, ArrayCodec):
            refuse(quantiles=quantiles, above=above, statics_out=statics_out, **reading)
            arrays = open_arrays(codec, frame, risk, statics)
            return joined(restore_parts(self._saved, arrays, draws, seed, device), len(arrays))
        table = frame_with_risks(frame, risk, **reading)
        known, kept = statics_frame(statics, reading), Statics(self._saved.codec, statics_out)
        each = denoise_parts(self._saved, table, draws, seed, device, known, quantiles, above)
        parts = list(kept.take_from(each))
        keeps_index = len(parts) == 1 and isinstance(frame, pd.DataFrame)
        return kept.beside(parts[0] if keeps_index else pd.concat(parts, ignore_index=True))

    @isolated()
    def estimate(
        self, statistic: Callable[[pd.DataFrame], Any], level: float = 0.95, seed: int = 0
    ) -> pd.DataFrame:
        """Return a quantity of the population, with an interval. The model needs an ensemble.

        Args:
            statistic: Takes a large frame of clean rows, as from `sample`, and returns a number, a
                dict or a Series. It is called once for each of about 400 populations, and must not
                depend on the number of rows.
            level: The interval's coverage.
            seed: The same seed gives the same result on one machine.

        Returns:
            A row for each quantity, with its `estimate` (the posterior median), `standard_error`
                (half the width of the central 68%), and the interval's `low` and `high`.
        """
        if not callable(statistic):
            raise InputError("`statistic` must be a function of a DataFrame of clean rows.")
        with self._estimation(level, seed) as estimation:
            return estimation.run(lambda values: statistic(as_sample(estimation.codec, values)))

    @isolated()
    def regress(self, formula: str, level: float = 0.95, seed: int = 0) -> pd.DataFrame:
        """Like `estimate`, for a least-squares fit to the true values, such as "y ~ x + site".

        The result has a row for each coefficient, and one for the intrinsic `scatter`.
        """
        codec = _with_columns(self._saved.codec)
        regression = Regression(formula, levels_of(codec))
        with self._estimation(level, seed) as estimation:
            found = estimation.run(lambda values: regression(as_table(codec, values)))
        regression.check(estimation.draws)
        return found

    @isolated()
    def summary(
        self,
        frame: Table | None = None,
        out: str | PathLike[str] | None = None,
        seed: int = 0,
        *,
        by: Any = None,
        formula: str | None = None,
        above: Mapping[Any, float] | None = None,
        level: float = 0.95,
        statics: Table | None = None,
        **reading: Unpack[Reading],
    ) -> pd.DataFrame:
        """Like `estimate`, for each column's moments, quantiles or shares, and the correlations.

        Args:
            frame: The rows that were measured, to show in the figures.
            out: The folder for summary.csv, report.html and the figures.
            seed: The same seed gives the same result on one machine.
            by: A category, for each of whose levels the quantities are repeated.
            formula: Adds a regression, as in `regress`.
            above: Such as {"x": 1.5}, which adds the share of true values above that.
            level: The intervals' coverage.
            statics: The attributes of the series in `frame`.
            reading: As in `fit`.
        """
        from riskdiff.evaluation.reports.population_page import Summary  # slow to import

        codec = _with_columns(self._saved.codec, statics_frame(statics, reading))
        table = None if frame is None else frame_with_risks(frame, None, **reading)
        quantities = Quantities(codec, by, formula, above)
        if out is not None:
            _check_folder(Path(out), "summary")
        with self._estimation(level, seed) as estimation:
            found = Summary(codec, quantities, estimation, table)
        if out is not None:
            found.write(Path(out), lambda q: self.denoise(table, seed=seed, quantiles=q))
        return found.frame()

    @contextmanager
    def _estimation(self, level: float, seed: int) -> Iterator[Estimation]:
        saved = self._saved
        with seeded(whole_number("seed", seed, 0), "estimate"):
            yield Estimation(_with_columns(saved.codec), saved.model, saved.sampler, level)

    @isolated()
    def log_likelihood(
        self,
        frame: Table,
        risk: Risk = None,
        seed: int = 0,
        *,
        statics: Table | None = None,
        **reading: Unpack[Reading],
    ) -> pd.Series:
        """Return ln p(each row as observed, given its errors), in the table's own units.

        A gap adds nothing, and a limit the probability of lying beyond it. Series are numbered
        from 0, in the order in which `denoise` writes them. Use it to rank rows with the same
        gaps, or to compare models on the same held-out rows.

        For `xd` it is the mixture's likelihood. For `posterior`, the masked model gives the
        probability of levels and atoms, and the mixture the density of measurements, so it sees
        neither the diffusion nor the rules. For any other model, a mixture is fitted to samples.
        """
        saved, table = self._saved, frame_with_risks(frame, risk, **reading)
        codec = _with_columns(saved.codec, statics_frame(statics, reading))
        sheet = codec.open(table)
        readings = Measurements.of(sheet.readings)
        with seeded(whole_number("seed", seed, 0), "likelihood"):
            likelihood = RowLikelihood(codec, saved.model.cpu(), saved.sampler)
            values = likelihood.in_own_units(readings, codec.encode_values(readings, sheet.rows))
        keeps_index = isinstance(codec, TableCodec) and isinstance(frame, pd.DataFrame)
        return pd.Series(values, table.index if keeps_index else None, name="log_likelihood")

    @isolated()
    def check(
        self,
        frame: Table,
        risk: Risk = None,
        out: str | PathLike[str] | None = None,
        seed: int = 0,
        *,
        statics: Table | None = None,
        cut: Mapping[Any, Any] | None = None,
        **reading: Unpack[Reading],
    ) -> dict[str, Any]:
        """Ask whether the model and the stated errors explain noisy rows.

        The verdict is under the key `consistent`, and its grounds under `faults`. With `out`, that
        folder gets the same as check.json, and the page report.html. The rows are taken to have
        the cut that `fit` was given, unless `cut` states another, or none by `{}`.
        """
        # Slow to import, and sampling has no use for them.
        from riskdiff.evaluation.array_check import check_arrays
        from riskdiff.evaluation.diagnostics import check
        from riskdiff.evaluation.reports.check_page import write_check

        if isinstance(own := self._saved.codec, ArrayCodec):
            refuse(cut=cut, **reading)
            arrays = open_arrays(own, frame, risk, statics)
            if out is not None:
                _check_folder(Path(out), "check")
            with seeded(whole_number("seed", seed, 0), "check"):
                verdict = check_arrays(own, self._saved.model.cpu(), self._saved.sampler, arrays)
            if out is not None:
                verdict.write(Path(out))
            return verdict.summary()
        saved, table = self._saved, frame_with_risks(frame, risk, **reading)
        codec = _with_columns(saved.codec, statics_frame(statics, reading))
        if out is not None:
            _check_folder(Path(out), "check")
        with seeded(whole_number("seed", seed, 0), "check"):
            found = check(codec, saved.model.cpu(), saved.sampler, table, cut)
        if out is not None:
            write_check(found, Path(out))
        return found.summary()

    @isolated()
    def save(self, folder: str | PathLike[str]) -> None:
        """Write the model's folder. It replaces an earlier model, and nothing else."""
        store.save(Path(folder), self._saved)

    def __repr__(self) -> str:
        model, layout = self._saved.model, self._saved.codec.layout
        return f"<riskdiff.Model: {type(model).__name__} over {layout.cells} cells>"


@isolated()
def load(
    folder: str | PathLike[str], trust: bool = False, config_dir: str | PathLike[str] | None = None
) -> Model:
    """Read a saved model. Only with `trust` may it name, and so run, code from outside riskdiff.

    That code is looked for on Python's path, then in `config_dir` and the working directory.
    """
    return Model(store.load(Path(folder), trust, Path(config_dir) if config_dir else None))


def sample_parts(
    saved: store.Saved,
    n: int,
    given: Mapping[Any, Any] | None,
    seed: int,
    gaps: bool = False,
    device: Device = None,
    cut: bool = False,
) -> Iterator[Any]:
    """Return `Model.sample`'s rows in parts of bounded size."""
    n, model, codec = whole_number("n", n, 1), saved.model, saved.codec
    chunk = (model.cells_at_once or CELLS_AT_ONCE) // codec.layout.cells + 1
    if isinstance(codec, ArrayCodec):
        refuse(given=given, gaps=gaps, cut=cut)
    if given and not isinstance(given, Mapping):
        raise InputError('`given` must be a dict, such as {"sex": "F", "rings": (10, 15)}.')
    if given or gaps or cut or isinstance(codec, ColumnCodec):
        condition = Condition.parse(_with_columns(codec), given or {})
        if cut:
            with seeded("cut"):
                condition = replace(
                    condition, listed=Listing(condition.codec, model, saved.sampler)
                )
        parts = sample_rows(model, saved.sampler, condition, n, chunk, gaps)
    else:
        sizes = (min(chunk, n - start) for start in range(0, n, chunk))
        parts = (codec.decode(model.sample(saved.sampler, size)) for size in sizes)
    return _seeded_parts(parts, seed, "sample", _moved(saved, device))


def denoise_parts(
    saved: store.Saved,
    frame: pd.DataFrame,
    draws: int | None,
    seed: int,
    device: Device = None,
    statics: pd.DataFrame | None = None,
    quantiles: Iterable[float] | None = None,
    above: Mapping[Any, float] | None = None,
) -> Iterator[pd.DataFrame]:
    """Return `Model.denoise`'s rows in parts."""
    draws = None if draws is None else whole_number("draws", draws, 1)
    tails = Tails.parse(_with_columns(saved.codec), quantiles, above)
    if draws and tails.columns:
        raise InputError("--quantiles and --above go with estimates, not with --draws.")
    denoising = Denoising(_with_columns(saved.codec, statics), saved.model, saved.sampler, frame)
    if (
        draws
        and draws > 1
        and not (saved.model.members or saved.model.uncertainty)
        and len(saved.codec.layout.shape) == 1
    ):
        warnings.warn(
            "These draws leave out how uncertain the model itself is, so intervals for a mean or "
            "a slope over many rows will be too narrow. For those, fit with --ensemble 20.",
            stacklevel=3,
        )
    parts = denoising.draws(draws) if draws else denoising.means(tails)
    return _seeded_parts(parts, seed, "denoise", _moved(saved, device))


def restore_parts(
    saved: store.Saved, arrays: Arrays, draws: int | None, seed: int, device: Device = None
) -> Iterator[Any]:
    """The same for arrays."""
    codec: Any = saved.codec
    draws = None if draws is None else whole_number("draws", draws, 1)
    parts = restored_parts(saved.model, saved.sampler, codec, arrays, draws)
    return _seeded_parts(parts, seed, "denoise", _moved(saved, device))


def _check_folder(out: Path, use: str) -> None:
    if (out / store.MANIFEST).exists() or out.is_file():
        raise InputError(f"{out} is a model or a file. Name another folder for the {use}.")
    check_writable(out)


def _with_columns(codec: Codec, statics: pd.DataFrame | None = None) -> ColumnCodec:
    if isinstance(codec, ArrayCodec):
        raise InputError("This needs columns. A model of arrays can sample, denoise and check.")
    if not isinstance(codec, ColumnCodec):
        raise InputError(f"A {type(codec).__name__} has no columns to give or to denoise.")
    return codec if statics is None else codec.with_statics(statics)


def _moved(saved: store.Saved, device: Device) -> torch.device:
    """With no device named, a model that is on a GPU stays on that one."""
    stays = device is None and saved.model.device.type == "cuda"
    saved.model.to(chosen := choose_device(saved.model.device if stays else device))
    return chosen


def _seeded_parts(parts: Iterator[Any], seed: int, use: str, device: torch.device) -> Iterator[Any]:
    """Make each part on a random stream of its own, and leave the caller's alone between them."""
    seed = whole_number("seed", seed, 0)
    for number in count():
        with current(device), seeded(seed, use, number):
            part = next(parts, None)
        if part is None:
            return
        yield part
