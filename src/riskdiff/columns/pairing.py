"""Which columns describe the errors of others, going by their names and their cells."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from riskdiff.columns import cells, spelling
from riskdiff.columns.schema import Column, Name, Schema
from riskdiff.errors import InputError

UNIT = re.compile(r"(.+?)[ _]*(?:\((.*)\)|\[(.*)\])")
ERROR = re.compile(
    r"(?P<stem>.+?)(?:[ _.-]+(?i:err(?:or)?|unc(?:ert|ertainty)?)|(?i:err)|Error)[ _]?"
    r"(?i:(?P<up>1|p|hi|high|up|upper|plus|pos|max)|(?P<down>2|m|lo|low|lower|down|minus|neg|min))?"
)
PREFIXED = re.compile(r"(?:e|(?P<up>E)|(?i:err|error|unc))_(?P<stem>.+)")
"""In VizieR's catalogues `e_x` is an error, or the lower one beside `E_x`."""
STANDARD = r"se|SE|sem|SEM|(?i:std[ _.]*err(?:or)?|standard[ _.]error)"
"""Se is selenium."""
ERROR_NAMES = (
    ERROR,
    PREFIXED,
    re.compile(rf"(?P<stem>.+?)(?:[ _.-]+(?:{STANDARD})|SE)"),
    re.compile(rf"(?:{STANDARD})(?:[ _.]+|(?<=se)(?=[A-Z]))(?P<stem>.+)"),
)
LONE = re.compile(rf"{STANDARD}|(?i:s\.e\.|sei|vi|var|variance|err(?:or)?|unc(?:ertainty)?)")
"""An error that does not say whose it is. metafor's `sei` and `vi` are those of `yi`."""
COUNTER = re.compile(r"(?i)(?:year|study|trial|id|no|n(?:\d|[_.].*)?|.*[ _.](?:id|year|n))")
SCALES = {
    "variance": re.compile(r"(?i)(?:^|[ _.])(?:vi|var|variance)$|^variance|^var[ _.](?!\d)"),
    "percent": re.compile(r"(?i)[ _.-]*[(\[]?%[)\]]?|[ _.-]+(?:pct|percent)(?![a-z])"),
    "fraction": re.compile(r"(?i)[ _.-]+(?:rel|relative|frac|fractional)(?=[ _.-]|err|unc|$)"),
}
"""Words which say that a column holds its errors in another form than the value's own unit."""
FLAG = re.compile(r"(?P<stem>.+?)_?(?i:lim)")
SIGNED_FLAGS = (
    re.compile(r"[lf]_(?P<stem>.+)"),
    re.compile(r"(?P<stem>.+?)[ _.]*(?i:limit|flag|qual(?:ifier)?|sign|op|cens(?:ored)?|remark)"),
)
"""These hold signs, as `l_x` does in the CDS's catalogues. With any other cells they are data."""
SIGNS = dict.fromkeys(("<", "<=", "≤", "<<", "<~"), 1) | dict.fromkeys(("=", "~", "≈", ":"), 0)
SIGNS |= dict.fromkeys((">", ">=", "≥", ">>", ">~"), -1)
DOUBTFUL = re.compile(
    r"(?i)(?:sd|sigma|var|l)_(.+)|(.+?)[\W_]+"
    r"(?:sd|std|stdev|se|sig|sigma|i?var|variance|cv|rsd|cens(?:ored)?|ul|uplim)\d?"
)
"""A standard deviation may be an error, or a measurement in its own right."""
DOUBTFUL_ALONE = re.compile(r"(?i)sd|std|stdev|sigma|ivar|se")


class Pairing(NamedTuple):
    risks: dict[Name, tuple[Name, ...]]
    """Each column's error, or its upper and lower one."""
    flags: dict[Name, Name]
    correlations: dict[tuple[Name, Name], Name]

    @property
    def spent(self) -> set[Name]:
        """The columns that are not data."""
        errors = {name for names in self.risks.values() for name in names}
        return errors | {*self.flags.values(), *self.correlations.values()}


def conventional(name: Name, names: Iterable[Name]) -> tuple[Name, ...]:
    """Return `<name>_err`, or else `_err1` and `_err2`. These pair whatever their cells hold."""
    return _conventional(name, _by_spelling(names))


def _by_spelling(names: Iterable[Name]) -> dict[str, Name]:
    return {cells.composed(name): name for name in names}


def _conventional(name: Name, present: Mapping[str, Name]) -> tuple[Name, ...]:
    stem = cells.composed(name)
    for word in ("_err", "_Err", "_ERR"):
        for ends in ([""], ["1", "2"]):
            if found := tuple(present[n] for end in ends if (n := stem + word + end) in present):
                return found
    return ()


def named_errors(name: Name, names: Iterable[Name]) -> tuple[Name, ...]:
    """Return the columns whose names make them this one's errors."""
    names = list(names)
    return conventional(name, names) or _error_names(names, _owners([name])).get(name, ())


def pair(
    frame: pd.DataFrame, columns: Mapping[Name, Column], spare: Collection[Name], lone: bool = False
) -> Pairing:
    """Find what `columns` leave open among the `spare` columns, which need not be data.

    With `lone`, a column such as `se` goes to the only one that can own it.
    """
    spelt = _by_spelling(spare)
    risks = {
        name: column.risk
        or (_conventional(name, spelt) if column.risk is None or column.error else ())
        for name, column in columns.items()
    }
    taken = {source for sources in risks.values() for source in sources}
    free = [name for name in frame.columns if name in spare and name not in taken]
    owners = _owners(columns)

    def numbers(name: Name) -> np.ndarray | None:
        column = columns.get(name, Column(name))
        try:
            values = cells.numbers(bare_errors(frame[name]), column.missing)
        except (InputError, KeyError):
            return None
        return values[~np.isnan(values)] if column.kind in (None, "real", "integer") else None

    def holds(name: Name, low: float, high: float) -> bool:
        values = numbers(name)
        return values is not None and bool(((values >= low) & (values <= high)).all())

    def is_open(name: Name) -> bool:
        return not risks[name] and columns[name].risk is None and numbers(name) is not None

    for owner, names in _error_names(free, owners).items():
        # A relative error of over 1 may well be in percent.
        most = 1 if scale_of(frame, owner, names[0]) == "fraction" else np.inf
        signs = zip(names, (0, -np.inf), strict=False)
        if is_open(owner) and all(holds(name, low, most) for name, low in signs):
            risks[owner] = names
    flags = {
        limited: name
        for name in free
        if (limited := _flagged(frame[name], owners)) is not None and numbers(limited) is not None
    }
    # A variance comes last, since a standard error beside it says the same.
    alone = sorted(filter(is_lone, free), key=lambda name: str(name).lower().startswith("v"))
    errors = numbers(alone[0]) if lone and alone else None
    if errors is not None and len(errors) and errors.min() >= 0:
        spent = {*alone, *flags.values(), *(name for names in risks.values() for name in names)}
        measured = {
            name: values
            for name, column in columns.items()
            if name not in spent and not (COUNTER.fullmatch(str(name)) or column.role)
            if (values := numbers(name)) is not None and len(values)
        }
        sole = _sole_owner(alone[0], errors, measured)
        if sole is not None and is_open(sole) and not columns[sole].error:
            risks[sole] = (alone[0],)
    correlations = {
        both: name
        for name in free
        if (both := _correlated(name, owners)) and holds(name, -1, 1)
        if all(risks[owner] or columns[owner].error for owner in both)
    }
    return Pairing(risks, flags, correlations)


def of(frame: pd.DataFrame, schema: Schema) -> Pairing:
    """Pair the columns of a frame that may not be the training one. A model keeps its columns."""
    spare = set(frame.columns) - {column.name for column in schema.columns}
    columns = {c.name: c.with_risk([n for n in c.risk or () if n in spare]) for c in schema.columns}
    return pair(frame, columns, spare)


def unpaired(frame: pd.DataFrame, names: Collection[Name]) -> list[Name]:
    """Return those of a model's columns that look as if they described another's errors."""
    owners = {spelt.lower(): name for spelt, name in _owners(names).items()}

    def is_like_one(name: Name) -> bool:
        bare = _bare(name)[0]
        if is_lone(name) or DOUBTFUL_ALONE.fullmatch(bare) or _has_limit_signs(frame[name]):
            return len(names) > 1
        spellings = bare, _without_scale(bare)
        matches = (each.fullmatch(text) for each in (*ERROR_NAMES, FLAG) for text in spellings)
        stems = [match["stem"] for match in matches if match]
        stems += [match[1] or match[2]] if (match := DOUBTFUL.fullmatch(bare)) else []
        return any(s.lower() in owners for s in stems) or bool(_correlated(bare.lower(), owners))

    return list(filter(is_like_one, names))


def is_lone(name: Name) -> bool:
    return LONE.fullmatch(_bare(name)[0]) is not None


def scale_of(frame: pd.DataFrame, owner: Name, source: Name) -> str | None:
    """Return what the name of an error column says that it holds, if not the errors themselves."""
    for scale, word in SCALES.items():
        in_points = scale == "percent" and in_percent(frame, owner)
        if word.search(str(source)) and not (word.search(str(owner)) or in_points):
            return scale
    return None


def in_percent(frame: pd.DataFrame, name: Name) -> bool:
    """Whether a column is itself a percentage, so that an error of 2% means two points."""
    if SCALES["percent"].search(f" {name}"):
        return True
    is_text = name in frame and not cells.holds_numbers(frame[name])
    return is_text and spelling.unit_sign(cells.text(frame[name])) == "%"


def bare_errors(column: pd.Series) -> pd.Series:
    """Return cells such as ±0.3 and 10% as plain numbers."""
    if cells.holds_numbers(column) or cells.plain_numbers(column) is not None:
        return column
    return cells.text(column).str.replace(r"^(?:±|\+/?-)|%$", "", regex=True)


def sides(flags: pd.Series) -> np.ndarray:
    """Read a column of flags or of signs as 1 for an upper limit, −1 for a lower one, or 0."""
    if _are_signs(flags):
        return cells.text(flags).astype(object).map(SIGNS).astype(float).fillna(0).to_numpy()
    return np.nan_to_num(cells.numbers(flags))


def _are_signs(column: pd.Series) -> bool:
    if cells.holds_numbers(column):
        return bool(column.isna().all())
    return bool(cells.text(column.astype(cells.TEXT).drop_duplicates()).dropna().isin(SIGNS).all())


def _has_limit_signs(column: pd.Series) -> bool:
    return _are_signs(column) and bool(sides(column).any())


def _flagged(column: pd.Series, owners: dict[str, Name]) -> Name | None:
    """Return the column whose limits this one marks."""
    for pattern in (FLAG, *SIGNED_FLAGS):
        if (match := pattern.fullmatch(cells.composed(column.name))) and match["stem"] in owners:
            with suppress(InputError):
                if _are_signs(column) or (pattern is FLAG and set(sides(column)) <= {-1, 0, 1}):
                    return owners[match["stem"]]
    return None


def _sole_owner(name: Name, errors: np.ndarray, columns: dict[Name, np.ndarray]) -> Name | None:
    """Whole numbers cannot own errors that are finer than their rounding."""
    bare, inside = _bare(name)
    for named in (inside, "yi" * (bare in ("sei", "vi"))):  # SE(x) names its owner too.
        if named in columns:
            return named
    is_fine = np.median(errors) < 1 and len(columns) > 1
    able = [owner for owner, values in columns.items() if not is_fine or (values % 1).any()]
    return able[0] if len(able) == 1 else None


def _owners(names: Collection[Name]) -> dict[str, Name]:
    return {_bare(name)[0]: name for name in names} | {cells.composed(n): n for n in names}


def _without_scale(name: str) -> str:
    return SCALES["fraction"].sub("", SCALES["percent"].sub("", name))


def _bare(name: Name) -> tuple[str, str]:
    """Return a name without its unit, and the unit."""
    match = UNIT.fullmatch(text := cells.composed(name))
    return (match[1], (match[2] or match[3] or "").strip()) if match else (text, "")


def _error_names(names: list[Name], owners: dict[str, Name]) -> dict[Name, tuple[Name, ...]]:
    sides: dict[Name, dict[str, Name]] = {}
    for name in names:
        bare, unit = _bare(name)
        spellings = bare, _without_scale(bare)
        matches = (each.fullmatch(text) for text in spellings for each in ERROR_NAMES)
        if match := next((m for m in matches if m and m["stem"] in owners), None):
            own_unit = _bare(owner := owners[match["stem"]])[1]
            if unit in ("", "%", own_unit) or not own_unit:
                side = next((s for s in ("up", "down") if match.groupdict().get(s)), "both")
                sides.setdefault(owner, {}).setdefault(side, name)
    found: dict[Name, tuple[Name, ...]] = {}
    for owner, named in sides.items():
        if "up" in named and (lower := named.get("down", named.get("both"))) is not None:
            found[owner] = named["up"], lower
        elif "both" in named:
            found[owner] = (named["both"],)
    return found


def _correlated(name: Name, owners: dict[str, Name]) -> tuple[Name, Name] | None:
    if not str(name).lower().endswith("_corr"):
        return None
    words = cells.composed(name).split("_")[:-1]
    for cut in range(1, len(words)):
        a, b = "_".join(words[:cut]), "_".join(words[cut:])
        if a != b and a in owners and b in owners:
            return owners[a], owners[b]
    return None
