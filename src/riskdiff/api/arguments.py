"""From what a caller passes in to a config and a frame, quickly: nothing here loads torch."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, Unpack, cast

import numpy as np
import pandas as pd

from riskdiff.arrays.recognising import check_risk, holds_arrays
from riskdiff.columns import risks
from riskdiff.columns.schema import cuts_of
from riskdiff.errors import InputError
from riskdiff.tables.reader import Reading, read_table, reading_in

if TYPE_CHECKING:
    from omegaconf import DictConfig

Table: TypeAlias = pd.DataFrame | str | PathLike[str] | Mapping[str, Any] | np.ndarray
"""A table or arrays, or the path of either."""
Risk: TypeAlias = pd.DataFrame | np.ndarray | float | None


class ErrorOptions(TypedDict, total=False):
    errors: str | None
    blunders: bool
    weight: str | int | None
    repeats: str | int | None
    ensemble: int | None
    cut: Mapping[Any, Any] | None


class SeriesOptions(TypedDict, total=False):
    statics: Table | None
    id: str | int | None
    time: str | int | None
    step: float | None
    length: int | None


def configure(
    noise: str,
    seed: int,
    overrides: Sequence[str],
    schema: str | Path | None,
    series: bool,
    hours: float | None,
    shape: SeriesOptions | None = None,
    arrays: bool = False,
    **options: Unpack[ErrorOptions],
) -> "DictConfig":
    """Return the config of the run that `fit` stands for."""
    from riskdiff.runs.config import Composer  # Hydra, which sampling has no use for
    from riskdiff.runs.config.assembly import is_structured

    if isinstance(overrides, str):
        raise InputError(f"`overrides` must be a list, such as [{overrides!r}].")
    stated = {k: v for k, v in {"hours": hours, **(shape or {})}.items() if v is not None}
    if stated and not series:
        raise InputError(f"--{next(iter(stated))} is for --series alone.")
    if arrays and (series or schema is not None):
        raise InputError(f"--{'series' if series else 'schema'} does not apply to arrays.")
    if any(override.startswith(("data=", "data.path=")) for override in overrides):
        raise InputError("fit learns from the table that it is given. For data=, use train.")
    defaults = [
        f"data={'arrays' if arrays else 'events' if series else 'table'}",
        "data.reference=0",
        "method=posterior",
        f"noise={noise}",
        f"seed={whole_number('seed', seed, 0)}",
        *([f"data.hours={'null' if hours is None else hours}", "data.step=null"] if series else []),
        *(["data.validation=0"] if arrays else []),
    ]
    composition = Composer().compose([*defaults, *overrides])
    if not (series or arrays) and is_structured(composition.cfg.method):
        composition = Composer().compose([*defaults, "sampler=exponential", *overrides])
    if composition.choices["logger"] != "local":
        raise InputError("fit keeps no log. For one, use: riskdiff train data=table data.path=FILE")
    for name in stated.keys() - {"hours", "statics"}:
        value = stated[name]
        composition.cfg.data[name] = value.item() if isinstance(value, np.generic) else value
    if schema is not None:
        composition.cfg.data.schema = str(schema)
    if (cut := options.get("cut")) is not None:
        options["cut"] = cuts_of(cut)
    for name, value in options.items():
        if value is not None and value is not False:
            group = "method" if name == "ensemble" else "data"
            if name not in composition.cfg[group]:
                chosen = "series" if series else f"method={composition.choices['method']}"
                raise InputError(f"--{name} does not apply to {'arrays' if arrays else chosen}.")
            composition.cfg[group][name] = (
                whole_number(name, value, 1) if group == "method" else value
            )
    return composition.cfg


def frame_with_risks(table: Table, risk: Risk, **reading: Unpack[Reading]) -> pd.DataFrame:
    if unknown := reading.keys() - Reading.__annotations__:
        raise TypeError(f"got an unexpected keyword argument {unknown.pop()!r}")
    if holds_arrays(table) and isinstance(table, str | PathLike):
        raise InputError(f"{table} holds arrays, and a table is needed here.")
    if isinstance(risk, int | float) and isinstance(table, str | PathLike):
        raise InputError("--risk is for arrays. A table has <column>_err columns, or a schema.")
    if isinstance(table, str | PathLike):
        if risk is not None:
            raise InputError("`risk` goes with a DataFrame. In a file, use <column>_err columns.")
        return read_table(Path(table), **reading)
    if not isinstance(table, pd.DataFrame):
        raise InputError(
            f"Pass a pandas DataFrame or a file's path, not {type(table).__name__}. "
            "Spectra go in a dict, as {'x': spectra}."
        )
    return risks.attach(table, cast(Any, risk))


def array_arguments(
    cfg: "DictConfig", source: Table, risk: Risk, reading: Reading
) -> dict[str, Any]:
    """Return what the datamodule of arrays takes besides its config."""
    if given := reading_in(reading):
        raise InputError(f"--{next(iter(given)).replace('_', '-')} does not apply to arrays.")
    if isinstance(risk, np.ndarray) and isinstance(source, np.ndarray):
        return {"frame": {"x": source, "err": risk}}
    if risk is not None:
        cfg.data.risk = check_risk(risk)
    return {"frame": source}


def statics_frame(statics: Table | None, reading: Reading) -> pd.DataFrame | None:
    """A file of statics is read with the decimal mark and the encoding of the series' file."""
    if not isinstance(statics, str | PathLike):
        return None if statics is None else frame_with_risks(statics, None)
    return read_table(Path(statics), reading.get("decimal"), encoding=reading.get("encoding"))


def data_arguments(frame: pd.DataFrame, statics: Table | None, reading: Reading) -> dict[str, Any]:
    """Return what the datamodule takes besides its config."""
    return {"frame": frame} | (
        {} if statics is None else {"statics": statics_frame(statics, reading)}
    )


def whole_number(name: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number from {least} up, not {value!r}.")
    return int(value)
