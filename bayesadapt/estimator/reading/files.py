"""One numeric column from a CSV, TSV, plain-text or Excel file.

The file is first read as a grid of text, so that titles, headers and decimal marks are found
in the same way for every format. Where two readings give different numbers, it asks.
"""

import io
import re
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pandas as pd

from bayesadapt.estimator.reading import numerals
from bayesadapt.estimator.reading.table import SURVEY, Column, Table
from bayesadapt.settings import suggest

_EXCEL = (".xlsx", ".xlsm", ".xls", ".ods")
_MAX_CELLS = 2 * 10**8


def read_column(
    path: str | Path,
    column: str | None = None,
    *,
    sheet: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> Column:
    """Read a column, given by name or by position from 1; by default the only numeric one.

    Missing values are dropped and counted. A row counter is never taken.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"the decimal mark is {decimal!r}; use '.' or ','.")
    try:
        if Path(path).suffix.lower() in _EXCEL:
            cells, doubtful = _read_sheet(Path(path), sheet, decimal), ","
        else:
            text = Path(path).read_text(encoding=encoding)
            delimiter = {"\\t": "\t", "tab": "\t"}.get(delimiter or "", delimiter)
            delimiter = delimiter or _find_delimiter(text, decimal)
            cells, doubtful = _read_text(text, delimiter), ",." if delimiter == ";" else ","
        return Table(cells).column(column, decimal, doubtful)
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{path}: cannot be read as {encoding} text ({error}). Save it as UTF-8, or name its "
            "encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from error
    except (ValueError, BadZipFile, ImportError) as error:
        raise ValueError(f"{path}: {error}") from error


def _read_sheet(path: Path, sheet: str | None, decimal: str | None) -> pd.DataFrame:
    def as_text(cell: Any) -> str:
        # A true number gets a form that no rule for thousands can misread.
        return f"{cell:.16e}".replace(".", decimal or ".") if type(cell) is float else str(cell)

    book = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    sheets = {name: cells.map(as_text) for name, cells in book.items() if cells.size}
    if sheet is None:
        numeric = [k for k, v in sheets.items() if numerals.is_number(v.stack()).sum() > 1]
        if not numeric:
            raise ValueError("no sheet holds numbers.")
        if len(numeric) > 1:
            raise ValueError(
                f"{len(numeric)} sheets hold numbers; use --sheet. {suggest('', book)}"
            )
        sheet = numeric[0]
    if sheet not in sheets:
        raise ValueError(f"there is no sheet {sheet!r} with data. {suggest(sheet, sheets)}")
    return sheets[sheet]


def _find_delimiter(text: str, decimal: str | None) -> str:
    """The mark that most lines hold; a tab if each line is one number."""
    unquoted = (re.sub(r'"[^"]*"', "q", line) for line in text.split("\n", SURVEY)[:SURVEY])
    lines = [line.strip(" ") for line in unquoted if line.strip() and not line.startswith("#")]
    for mark in "\t;|":
        if 2 * sum(mark in line for line in lines) > len(lines):
            return mark
    body = [line for line in lines if re.match(r"[-+\u2212]?\d", line)]
    commas = 2 * sum("," in line for line in lines) > len(lines)
    if 2 * len(body) <= len(lines):  # the first column is text
        return "," if commas else " " if all(" " in line for line in lines[-2:]) else "\t"
    if not numerals.is_number(numerals.tidy(pd.Series(body))).all():
        spaced = all(re.search(r"[^, ] +[^, ]", line) for line in body)
        if spaced and not any(re.search(r", |,\S*,|[^\d],", line) for line in body):
            return " "
        return "," if commas else "\t"
    # Each line reads as one number, but "3,6" and "3 600" may also be two.
    header = lines[: lines.index(body[0])][-1:]
    for mark in ", ":
        if all(mark in line for line in body) and decimal != mark:
            if not header and mark == "," and decimal is None:
                raise ValueError(
                    f"{body[0]!r} may be one number or two. Use --decimal , or --delimiter ,"
                )
            if not header or mark in header[0]:
                return mark
    return "," if header and "," in header[0] and commas and decimal != "," else "\t"


def _read_text(text: str, delimiter: str) -> pd.DataFrame:
    if len(delimiter) != 1:
        raise ValueError(f"the delimiter is {delimiter!r}; give one character, or 'tab'.")
    if not text.strip():
        raise ValueError("the file is empty.")
    lines = text.split("\n")
    width = max(len(line.split(None if delimiter == " " else delimiter)) for line in lines)
    if width * len(lines) > _MAX_CELLS:
        raise ValueError(f"the table has over {_MAX_CELLS:,} cells. Export the one column.")
    return pd.read_csv(
        io.StringIO(text),
        sep=r"\s+" if delimiter == " " else delimiter,
        names=range(width),
        dtype=str,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
