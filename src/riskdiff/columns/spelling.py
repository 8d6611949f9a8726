"""Text that is a number in dress, such as $12, and text that only looks like one, such as 007.1."""

import re
from decimal import Decimal

import pandas as pd

SIGN = r"[A-Z]{0,2}\$|[€£¥₹₩₽₪₺₫₱₦¢%‰]"
BLANK = "[ \u00a0\u202f]*"
DIGITS = "[0-9.,'’ \u00a0\u202f]*[0-9]"
AMOUNT = rf"[-+−(]?(?:(?:{SIGN}){BLANK}[-+−(]?{DIGITS}|{DIGITS}{BLANK}(?:{SIGN}))\)?"
GROUPED = r"[-+−]?[1-9][0-9]{0,2}(?:,[0-9]{2,3})*,[0-9]{3}(?:\.[0-9]+)?"
POINT_CURRENCIES = ("$", "£", "¥", "₹", "₩")
"""1,234 € may have a decimal comma, and $1,234 has none."""
CODE_NAME = re.compile(r"(?i)icd|diag|(^|[\W_])(dx|codes?)([\W_\d]|$)")
FEW_CODES = 20


def unit_sign(text: pd.Series) -> str:
    """Return the currency or percent sign that every cell bears, if there is one. Gaps are NA."""
    filled = text.dropna()
    signed = filled[filled != "0"]
    found = re.search(SIGN, signed.iloc[0]) if len(signed) else None
    if found is None or not signed.str.fullmatch(AMOUNT.replace(SIGN, re.escape(found[0]))).all():
        return ""
    return found[0]


def without_sign(text: pd.Series, sign: str) -> pd.Series:
    """Return the bare amounts. Accountants put a negative one in brackets."""
    bare = text.str.replace(f"{BLANK}{re.escape(sign)}{BLANK}", "", regex=True)
    return bare.str.replace(r"^\((.*)\)$", r"-\1", regex=True)


def amounts(text: pd.Series) -> pd.Series:
    """Return a column of amounts as plain numbers, and any other as it is."""
    if not (sign := unit_sign(text)):
        return text
    bare = without_sign(text, sign)
    grouped = bare.str.fullmatch(GROUPED).fillna(False)
    if sign not in POINT_CURRENCIES and not bare[grouped].str.contains(r"\.").any():
        return bare
    return bare.mask(grouped, bare.str.replace(",", ""))


def names_codes(name: object) -> bool:
    return CODE_NAME.search(str(name)) is not None


def are_codes(name: object, distinct: pd.Series) -> bool:
    """Tell whether reading these cells as numbers would lose what tells them apart."""
    padded = distinct.str.fullmatch(r"0[0-9]+(?:\.[0-9]+)?").any()
    if not distinct.str.contains(".", regex=False).any():
        return bool(padded or _too_long(distinct))
    if not distinct.str.fullmatch(r"[A-Z]?[0-9]+(?:\.[0-9]+)?").all():
        return False
    named = names_codes(name)
    decimals = distinct.str.replace(r"^[^.]*\.?", "", regex=True).str.len()
    # Measurements that are padded with zeros, as in catalogues, have a fixed number of decimals.
    uneven = decimals.nunique() > 1 and decimals.max() <= 3
    if padded:
        return bool(named or uneven or (len(distinct) <= FEW_CODES and decimals.max() <= 2))
    # No program writes the numbers 250.00 and 401.9 side by side.
    marked = distinct.str.contains(r"^[A-Z]|\.[0-9]*0$").any()
    return bool(named and uneven and marked and decimals.max() <= 2)


def _too_long(distinct: pd.Series) -> bool:
    """Whether some whole number has more digits than a float keeps."""
    long = distinct[distinct.str.fullmatch("[-+]?[0-9]{16,}")]
    return any(Decimal(repr(float(cell))) != Decimal(cell) for cell in long.head(1000))
