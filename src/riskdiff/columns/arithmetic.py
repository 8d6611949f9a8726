"""Arithmetic on columns, as a user types it. It is parsed and interpreted, and never run."""

import ast
import keyword
import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np
from simpleeval import InvalidExpression, SimpleEval

from riskdiff.errors import InputError

MONTH, YEAR = 31, 372
"""In ticks of a calendar whose months are all alike, so that every birthday is a whole year."""
LONGEST = 20_000


def _ticks(days: Any) -> np.ndarray:
    """Count from the start of 1970."""
    whole = np.floor(np.nan_to_num(days).clip(-1e8, 1e8)).astype(np.int64)
    month = whole.astype("datetime64[D]").astype("datetime64[M]")
    return MONTH * month.astype(np.int64) + (days - month.astype("datetime64[D]").astype(np.int64))


def _of_one(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """NumPy would take a second argument for the place of its result."""
    return lambda x: function(x)


OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.float_power,
    ast.Mod: np.mod,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
UNARY = "abs sqrt exp log log10 log2 sin cos tan asin acos atan radians degrees"
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _of_one(getattr(np, name)) for name in UNARY.split()},
    "atan2": lambda y, x: np.atan2(y, x),
    "min": lambda *values: reduce(np.minimum, values),
    "max": lambda *values: reduce(np.maximum, values),
    "where": lambda condition, yes, no: np.where(condition, yes, no),
    "date": lambda text: np.datetime64(str(text), "s").astype(float) / 86400,
    "months": lambda start, end: (_ticks(end) - _ticks(start)) / MONTH,
    "years": lambda start, end: (_ticks(end) - _ticks(start)) / YEAR,
}
STEPPED: dict[str, Callable[..., Any]] = {
    # A hair keeps 0.3 / 0.1, or the hours in a span of days, from falling to the step below.
    "floor": lambda x: np.floor(x + 1e-7),
    "ceil": lambda x: np.ceil(x - 1e-7),
    "round": lambda x, *decimals: np.round(x, int(sum(decimals))),
    "year": lambda time: 1970 + _ticks(time) // YEAR,
}
SMOOTH: dict[str, Callable[..., Any]] = {
    "floor": lambda x: x - 0.5,
    "ceil": lambda x: x + 0.5,
    "round": lambda x, *decimals: x,
    "year": lambda time: 1969.5 + _ticks(time) / YEAR,
}
"""The line through each staircase, which has a slope to follow."""
NODES = (ast.Name, ast.Constant, ast.UnaryOp, ast.BinOp, ast.Compare, ast.Call)


class Expression:
    """A name that is not a plain word stands in backticks. A date counts days."""

    def __init__(self, text: str) -> None:
        self.text = text
        pieces = text.replace("\n", " ").split("`")
        quoted = {f"_quoted_{i}_": name for i, name in enumerate(pieces[1::2])}
        pieces[1::2] = quoted
        pieces[::2] = (re.sub(r"\^", "**", piece.replace("−", "-")) for piece in pieces[::2])
        try:
            if len(text) > LONGEST or len(pieces) % 2 == 0:
                raise SyntaxError("it is too long, or a backtick is not closed")
            self.tree = ast.parse("".join(pieces).strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise self._refusal(getattr(error, "msg", "it is nested too deeply")) from None
        nodes = list(ast.walk(self.tree))
        called = [node.func for node in nodes if isinstance(node, ast.Call)]
        for node in nodes:
            if not isinstance(node, (*NODES, *OPERATORS, ast.FloorDiv, ast.Load)):
                raise self._refusal("it may hold only columns, numbers, arithmetic and functions")
            if node in called and getattr(node, "id", None) not in FUNCTIONS | STEPPED:
                raise self._refusal(f"its functions must be of {', '.join(FUNCTIONS | STEPPED)}")
        words = [node for node in nodes if isinstance(node, ast.Name) and node not in called]
        words.sort(key=lambda node: node.col_offset)
        self._words = {node.id: quoted.get(node.id, node.id) for node in words}

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(self._words.values()))

    def __call__(self, columns: Mapping[str, Any], smooth: bool = False) -> np.ndarray:
        functions = FUNCTIONS | (SMOOTH if smooth else STEPPED)
        operators = OPERATORS | {ast.FloorDiv: lambda a, b: functions["floor"](np.divide(a, b))}
        known = {"pi": np.pi, **columns}
        names = {word: known[name] for word, name in self._words.items()}
        try:
            with np.errstate(all="ignore"):
                result = SimpleEval(operators, functions, names).eval(self.text, self.tree)
                return np.asarray(result, dtype=float)
        except (InvalidExpression, ArithmeticError, RecursionError, TypeError, ValueError):
            raise self._refusal(
                "check each function's arguments, compare two things at a time, and use a "
                "category only as in sex == 'F'"
            ) from None

    def _refusal(self, cause: str) -> InputError:
        return InputError(f"Cannot use the formula {self.text[:200]!r}: {cause}.")


def quoted(name: object) -> str:
    """Return a column's name as an expression spells it."""
    text = str(name)
    plain = text.isidentifier() and text == unicodedata.normalize("NFKC", text)
    return text if plain and not keyword.iskeyword(text) else f"`{text}`"
