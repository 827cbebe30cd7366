"""Reading CSV as spreadsheets really export it."""

import codecs
import csv
import difflib
import io
import re
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice

from toolcell import Failure

_DELIMITERS = ",;\t|"
# At most 50 digits, so that every sum is a finite float.
_POINT = re.compile(r"[-+]?(?:(?:[1-9]\d{0,2}(?:,\d{3}){1,16}|\d{1,50})(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d\d?)?", re.ASCII)
_COMMA = re.compile(r"[-+]?(?:[1-9]\d{0,2}(?:\.\d{3}){1,16}|\d{1,50})(?:,\d+)?", re.ASCII)
_GROUPED_WITH_POINTS = str.maketrans({".": None, ",": "."})


@dataclass
class Table:
    delimiter: str
    names: list[str]
    rows: list[list[str]]

    def index(self, name: str) -> int:
        if name in self.names:
            return self.names.index(name)
        close = difflib.get_close_matches(name, self.names, n=1)
        advice = f"Did you mean {close[0]!r}?" if close else f"The columns are {', '.join(self.names)}."
        raise Failure("unknown_column", f"there is no column {name!r}. {advice}", details={"columns": self.names})

    def numbers(self, index: int) -> dict[str, Decimal] | None:
        """The value of each distinct cell of a column, if all that are filled are numbers."""
        cells = {row[index] for row in self.rows} - {""}
        # 1,500 can be read both ways. Semicolons are what a spreadsheet uses where commas are decimal.
        comma_first = self.delimiter == ";" and any("," in cell for cell in cells)
        for notation in (_COMMA, _POINT) if comma_first else (_POINT, _COMMA):
            if cells and all(map(notation.fullmatch, cells)):
                if notation is _COMMA:
                    return {cell: Decimal(cell.translate(_GROUPED_WITH_POINTS)) for cell in cells}
                return {cell: Decimal(cell.replace(",", "")) for cell in cells}
        return None


def decode(data: bytes) -> str:
    """UTF-16 if it is marked so, else UTF-8, else what Excel writes in Western Europe and the Americas."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.removeprefix(codecs.BOM_UTF8).decode("cp1252", "replace")


def parse(text: str) -> Table:
    text = text.removeprefix("\ufeff")
    csv.field_size_limit(max(len(text), 1))
    declared = re.match(r"sep=([^\r\n\"])(?=\r?\n)", text)
    # The line that declares it stays as a blank one, so that line numbers hold.
    text, delimiter = (text[declared.end() :], declared[1]) if declared else (text, _guess_delimiter(text))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    filled = filter(any, (list(map(str.strip, row)) for row in reader))
    try:
        names = _unique(next(filled, []))
        rows = []
        for row in filled:
            if len(row) != len(names):
                if any(row[len(names) :]):
                    raise csv.Error(f"it has {len(row)} cells, and the header has {len(names)}")
                row = (row + [""] * len(names))[: len(names)]
            rows.append(row)
    except csv.Error as error:
        raise Failure("invalid_csv", f"line {reader.line_num}: {error}") from None
    if not names:
        raise Failure("invalid_csv", "it is empty; the first row should name the columns")
    return Table(delimiter, names, rows)


def _guess_delimiter(text: str) -> str:
    """The one that splits the header, and splits the first rows most like it."""

    def fit(delimiter: str) -> tuple[bool, int, int]:
        rows = csv.reader(io.StringIO(text[:65_536], newline=""), delimiter=delimiter)
        widths = [len(row) for row in islice(filter(None, rows), 20)] or [0]
        return widths[0] > 1, widths.count(widths[0]), widths[0]

    return max(_DELIMITERS, key=fit)


def _unique(header: list[str]) -> list[str]:
    names: dict[str, None] = {}
    for position, written in enumerate(header, 1):
        name = written or f"column_{position}"
        while name in names:
            name = f"{name}_{position}"
        names[name] = None
    return list(names)
