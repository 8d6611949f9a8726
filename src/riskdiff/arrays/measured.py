"""Measured arrays in their own units, checked."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch

from riskdiff.arrays import mapped
from riskdiff.arrays.array_files import check_size, read_fields
from riskdiff.errors import InputError
from riskdiff.observation.operators import Function, Kernel, Matrix, Operator

KEYS = ("x", "err", "kernel", "matrix", "operator", "shape")
MOST_CHANNELS = 64
MOST_ENTRIES = 2**20
"""Of one array's matrix."""


@dataclass(frozen=True)
class Arrays:
    x: np.ndarray
    """(rows, ...), with NaN for a gap."""
    shape: tuple[int, ...]
    """Of one clean array."""
    err: np.ndarray | None = None
    """Of the shape of `x`. None means that none was stated."""
    operator: Operator | None = None

    def __len__(self) -> int:
        return len(self.x)

    def take(self, rows: Any) -> "Arrays":
        operator = self.operator and self.operator.map(
            lambda field: _tensor(mapped.taken(field.numpy(), rows))
        )
        err = None if self.err is None else mapped.taken(self.err, rows)
        return replace(self, x=mapped.taken(self.x, rows), err=err, operator=operator)

    def is_clean(self) -> bool:
        errors = (self.take(part).values(None)[1] for part in mapped.parts(self.x))
        return self.operator is None and not any(err.any() for err in errors)

    def values(self, risk: float | None) -> tuple[np.ndarray, np.ndarray]:
        """Load x and its errors as (rows, measurements). A gap is 0, with an infinite error."""
        x = self.x.reshape(len(self), -1).astype(float)
        err = np.full_like(x, risk or 0) if self.err is None else self.err.reshape(x.shape)
        gaps = np.isnan(x) | np.isinf(err)
        return np.where(gaps, 0, x), np.where(gaps, np.inf, err.astype(float))


def read_arrays(source: Any, risk: Any = None, shape: tuple[int, ...] | None = None) -> Arrays:
    """Take a path, a dict or one array. `shape` is the clean one, if a model already knows it."""
    if isinstance(source, Arrays):
        return source
    if isinstance(source, str | PathLike):
        source = read_fields(Path(source).expanduser())
    fields = dict(source) if isinstance(source, Mapping) else {"x": source}
    if "x" not in fields:
        raise InputError(f"The measured arrays must be under the key 'x'. There is: {[*fields]}.")
    if unknown := [key for key in fields if key not in KEYS]:
        warnings.warn(f"Not read: {unknown}. The keys are {', '.join(KEYS)}.", stacklevel=1)
    x = _numbers("x", fields["x"])
    if not 2 <= x.ndim <= 4 or not x.size:
        raise InputError(f"x has the shape {x.shape}. Use (N, L), (N, H, W) or (N, C, H, W).")
    check_size(x.shape[1:], "x")
    if risk is not None and fields.get("err") is not None:
        raise InputError("These arrays state their errors, so leave out --risk.")
    err = _errors(fields.get("err") if risk is None else risk, x)
    if fields.get("shape") is not None:
        shape = tuple(int(side) for side in np.ravel(fields["shape"]))
    operator, shape = _operator(fields, x, shape)
    _check_shape(shape)
    arrays = Arrays(x, shape, err, operator)
    _check_values(arrays)
    return arrays


def _tensor(array: np.ndarray) -> torch.Tensor:
    if len(array) and not array.strides[0]:
        return torch.tensor(array[:1]).expand(array.shape)
    return torch.from_numpy(array)


def _numbers(name: str, value: Any) -> np.ndarray:
    if isinstance(value, np.ma.MaskedArray):
        return np.ma.filled(value.astype(float), np.nan)
    try:
        array = np.asarray(value.detach().cpu() if isinstance(value, torch.Tensor) else value)
    except ValueError:
        raise InputError(f"The arrays in {name} differ in size. All must have one shape.") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, and not {array.dtype}.")
    return array


def _errors(stated: Any, x: np.ndarray) -> np.ndarray | None:
    if stated is None:
        return None
    err = _numbers("err", stated)
    try:
        return np.broadcast_to(err, x.shape)
    except ValueError:
        raise InputError(
            f"err has the shape {err.shape}, which does not broadcast to x's {x.shape}. "
            f"One error for each array has the shape {(len(x),) + (1,) * (x.ndim - 1)}."
        ) from None


def _operator(
    fields: dict[str, Any], x: np.ndarray, shape: tuple[int, ...] | None
) -> tuple[Operator | None, tuple[int, ...]]:
    def shared(field: torch.Tensor) -> torch.Tensor:
        return field.expand(len(x), *field.shape[1:])

    named = [key for key in ("kernel", "matrix", "operator") if fields.get(key) is not None]
    if len(named) > 1:
        raise InputError(f"Give one of {' and '.join(named)}, not both.")
    if named == ["matrix"]:
        matrix = _for_each("matrix", fields["matrix"], x, axes=2)
        if x.ndim != 2 or matrix.shape[1] != x.shape[1]:
            raise InputError(
                f"matrix has the shape {np.shape(fields['matrix'])}, and x {x.shape}. "
                "For x of shape (N, L), it must be (N, L, D) or (L, D)."
            )
        if shape and math.prod(shape) != matrix.shape[2]:
            raise InputError(f"matrix has {matrix.shape[2]} columns, for arrays of shape {shape}.")
        return Matrix(shared(matrix)), shape or (matrix.shape[2],)
    if named == ["operator"]:
        return _own(fields["operator"], x, shape or x.shape[1:]), shape or x.shape[1:]
    if shape and shape != x.shape[1:]:
        raise InputError(f"These arrays have the shape {x.shape[1:]}, where {shape} is expected.")
    if named:
        kernel = Kernel.of(_for_each("kernel", fields["kernel"], x, min(x.ndim - 1, 2)))
        return kernel.map(shared), x.shape[1:]
    return None, x.shape[1:]


def _for_each(name: str, value: Any, x: np.ndarray, axes: int) -> torch.Tensor:
    array = _numbers(name, value)
    each = array[None] if array.ndim == axes else array
    if each.ndim != axes + 1 or len(each) not in (1, len(x)) or not each.size:
        raise InputError(
            f"{name} has the shape {array.shape}. For x of shape {x.shape} it needs {axes} axes, "
            f"or one more of length {len(x)} before them."
        )
    if each[0].size > MOST_ENTRIES:
        raise InputError(
            f"Each {name} has {each[0].size:,} entries, and the limit is {MOST_ENTRIES:,}. "
            "Give its forward map as an operator."
        )
    each = mapped.as_float32(each)
    if not all(np.isfinite(each[part]).all() for part in mapped.parts(each)):
        raise InputError(f"{name} has entries that are not finite.")
    return torch.from_numpy(each)


def _own(given: Any, x: np.ndarray, shape: tuple[int, ...]) -> Operator:
    if not (isinstance(given, Operator) or callable(given)):
        raise InputError("operator must be a riskdiff.Operator, or a function of a torch tensor.")
    operator = given if isinstance(given, Operator) else Function(given)
    if any(len(f) != len(x) for f in vars(operator).values() if isinstance(f, torch.Tensor)):
        raise InputError(
            f"Each tensor of the operator needs a row for each of the {len(x)} arrays."
        )
    first = operator.map(lambda field: field[:1])
    a, b = torch.randn(2, 1, *shape, generator=torch.Generator().manual_seed(0))
    if (made := first.forward(a)).shape[1:] != x.shape[1:]:
        raise InputError(
            f"The operator takes the shape {shape} to {tuple(made.shape[1:])}, but x has "
            f"{x.shape[1:]}. State the clean arrays' shape under the key 'shape'."
        )
    if not (first.forward(a - 2 * b) - made + 2 * first.forward(b)).norm() <= 1e-3 * made.norm():
        raise InputError("The operator must be linear, and the same at each call.")
    return operator


def _check_shape(shape: tuple[int, ...]) -> None:
    if not 1 <= len(shape) <= 3 or min(shape) < 1:
        raise InputError(f"A clean array has the shape (L,), (H, W) or (C, H, W), not {shape}.")
    check_size(shape, "shape")
    if len(shape) == 3 and shape[2] <= 4 < shape[0]:
        raise InputError(
            f"Arrays of shape {shape} seem to have their channels last. Put them second, as "
            "x.transpose(0, 3, 1, 2) does."
        )
    if len(shape) == 3 and shape[0] > MOST_CHANNELS:
        raise InputError(f"The arrays have {shape[0]} channels, and the limit is {MOST_CHANNELS}.")


def _check_values(arrays: Arrays) -> None:
    for part in mapped.parts(arrays.x):
        x, err = arrays.take(part).values(None)
        faults = {
            "an infinite value. A gap is NaN": np.isinf(x),
            "a negative error": err < 0,
            "a value whose error is NaN. For a gap, make the value NaN": np.isnan(err),
        }
        for fault, cells in faults.items():
            if cells.any():
                raise InputError(f"Array {part.start + cells.any(axis=1).argmax()} has {fault}.")
