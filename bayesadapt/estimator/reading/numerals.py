"""Numbers as people write them in tables."""

import pandas as pd

MISSING = ["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "-", ".", "?"]
_EXPONENT = r"(?:[eE][+-]?\d+)?"
_GAPS = " '\u2019\u00a0\u202f"  # between groups of thousands


def _grammar(decimal: str, thousands: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}{_GAPS}]\d{{3}})+)"
    return rf"[+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+){_EXPONENT}"


_THOUSANDS = {".": ",", ",": "."}
_GRAMMARS = {decimal: _grammar(decimal, other) for decimal, other in _THOUSANDS.items()}


def tidy(cells: pd.Series) -> pd.Series:
    """Stripped text, with a plain minus sign."""
    return cells.fillna("").astype(str).str.strip().str.replace("\u2212", "-")


def is_missing(cells: pd.Series) -> pd.Series:
    return cells.str.lower().isin(MISSING)


def is_number(cells: pd.Series, decimal: str | None = None) -> pd.Series:
    """Under the given decimal mark, or under either."""
    return cells.str.fullmatch(_GRAMMARS[decimal] if decimal else "|".join(_GRAMMARS.values()))


def decimal_marks(cells: pd.Series) -> dict[str, int]:
    """For each mark, how many cells only that mark explains."""
    point, comma = (is_number(cells, decimal) for decimal in ".,")
    return {".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())}


def parse(cells: pd.Series, decimal: str) -> pd.Series:
    """Floats; NaN where a cell is no number."""
    plain = cells.str.replace(f"[{_THOUSANDS[decimal]}{_GAPS}]", "", regex=True)
    return plain.str.replace(decimal, ".").where(is_number(cells, decimal)).astype(float)
