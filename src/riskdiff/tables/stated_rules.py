"""The rules that a schema adds or drops."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from riskdiff.columns.arithmetic import Expression, quoted
from riskdiff.columns.categories import CategoryCoder
from riskdiff.columns.enforcement import RULES
from riskdiff.columns.formulas import Formula
from riskdiff.columns.measures import DateCoder, NumberCoder
from riskdiff.columns.rules import WEEK, Asked, Order, Rule, Scaled, Step, Weekdays, listed_values
from riskdiff.columns.schema import NUMBERS, Name, find
from riskdiff.errors import InputError
from riskdiff.tables.discovery import Discovery
from riskdiff.tables.skip_logic import asked

FORMS = {
    "formula": '{formula: bmi, is: "weight / (height / 100) ** 2"}',
    "sum": "{sum: total, plus: [a, b], minus: [c], constant: 0}",
    "order": "{order: [start, end]}",
    "fixed": "{fixed: region, by: town}",
    "step": "{step: amount, of: 1000}",
    "weekdays": "{weekdays: paid, on: [Mon, Tue, Wed, Thu, Fri]}",
    "scaled": "{scaled: result, by: test}",
    "asked": "{asked: a_day, if: smokes, is: [yes]} or {asked: job, if: age, from: 16, to: 67}",
    "time_of_day": "{time_of_day: paid_at}",
}


def with_stated(discovery: Discovery, entries: tuple[dict[str, Any], ...]) -> list[Rule]:
    """Return the rules that were found, less those with `use: false`, and with the others."""
    rules = {_identity(rule): rule for rule in discovery.rules()}
    for entry in entries:
        rule = _read(entry, discovery)
        found = rules.get(_identity(rule))
        if str(entry.get("use", True)).lower() in ("false", "no"):
            rules.pop(_identity(rule), None)
        elif found is None or found.entry() != rule.entry():
            rules[_identity(rule)] = rule
            if not discovery.holds(rule):
                warnings.warn(
                    f"Some rows break the schema's rule: {rule}. Samples keep it all the same.",
                    stacklevel=1,
                )
    return sorted(rules.values(), key=lambda rule: list(RULES).index(rule.key))


def _identity(rule: Rule) -> tuple[str, frozenset[Name]]:
    return rule.key, frozenset(rule.columns)


def _read(entry: dict[str, Any], discovery: Discovery) -> Rule:
    keys = [key for key in FORMS if key in entry]
    if len(keys) != 1:
        raise InputError(
            f"The rule {entry} must have one of the forms {', '.join(FORMS.values())}."
        )
    key, coders = keys[0], discovery.coders

    def column(name: Name, kind: Any = object, or_angle: bool = False) -> Any:
        name = find(name, coders, f"The rule {entry} names {name!r}, which is not modelled.")
        if not isinstance(coders[name], kind):
            raise InputError(
                f"The rule {entry} cannot apply to {name!r}, a {coders[name].column.kind}."
            )
        if coders[name].column.period and not or_angle:
            raise InputError(f"The rule {entry} cannot apply to {name!r}, which has a period.")
        return name

    def numbers(names: Any) -> list[Name]:
        return [
            column(name, NumberCoder) for name in (names if isinstance(names, list) else [names])
        ]

    def formula(result: Name, text: str) -> Formula:
        words = [w for w in Expression(text).names if w != "pi" or w in coders]
        variables = {word: discovery.variable(column(word, or_angle=True)) for word in words}
        if not variables or result in (variable.name for variable in variables.values()):
            raise InputError(f"The rule {entry} must work {result!r} out from other columns.")
        return discovery.least_rounded(Formula.of(discovery.variable(result), text, variables))

    try:
        if unknown := [k for k in entry if k != "use" and f"{k}:" not in FORMS[key]]:
            raise KeyError(unknown[0])
        if key == "sum":
            signs = (("+", numbers(entry.get("plus", []))), ("-", numbers(entry.get("minus", []))))
            text = " ".join(f"{sign} {quoted(name)}" for sign, names in signs for name in names)
            text += f" + {constant:.15g}" if (constant := float(entry.get("constant", 0))) else ""
            return formula(column(entry[key], NumberCoder), text.removeprefix("+ "))
        if key == "formula":
            return formula(column(entry[key], NumberCoder), str(entry["is"]))
        if key == "asked":
            return _asked(entry, column(entry[key], or_angle=True), column(entry["if"]), discovery)
        if key == "time_of_day":
            name = column(entry[key], DateCoder)
            if coders[name].risk_unit >= 1 or not discovery.table[name].count():  # type: ignore[union-attr]
                raise InputError(f"The rule {entry} needs exact times, and {name!r} has none.")
            return discovery.time_of_day(name)
        if key == "order":
            first, second = numbers(entry[key])
            return Order(first, second)
        if key == "fixed":
            name, by = column(entry[key]), column(entry["by"])
            return discovery.function(name, by, banded=by in discovery.numbers)
        if key == "scaled":
            return Scaled(column(entry[key], NumberCoder), column(entry["by"], CategoryCoder))
        coder: Any = coders[column(entry[key], NumberCoder if key == "step" else DateCoder, True)]
        if key == "weekdays":
            days = sorted(WEEK.index(day[:3].title()) for day in entry.get("on", WEEK[:5]))
            return Weekdays(coder.column.name, days, max(1, round(1 / coder.risk_unit)))
        if not 0 < (size := float(entry["of"])) < np.inf:
            raise ValueError(size)
        return Step(coder.column.name, size, 0.0, coder.scale.step or size * 1e-6)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError):
        raise InputError(f"The rule {entry} must have the form {FORMS[key]}.") from None


def _asked(entry: dict[str, Any], name: Name, gate: Name, discovery: Discovery) -> Asked:
    coder, readings = discovery.coders[gate], discovery.readings
    ends = [float(entry[end]) if end in entry else None for end in ("from", "to")]
    if name == gate or ("is" in entry) == (ends != [None, None]):
        raise KeyError("is")
    if "is" not in entry:
        if coder.column.kind not in NUMBERS:
            raise InputError(f"The rule {entry} needs `is`, as {gate!r} is no number.")
        return asked(name, coder, readings, None, *ends)
    answers = entry["is"] if isinstance(entry["is"], list) else [entry["is"]]
    values = coder.read(pd.Series(answers, dtype=object, name=gate))
    if not len(values) or not np.isin(values, listed_values(coder)).all():
        raise InputError(f"The rule {entry} needs answers that {gate!r} has, or `from` and `to`.")
    return asked(name, coder, readings, values)
