"""Answers questions about CSV files, without the whole file passing through the model."""

import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from pathlib import Path
from statistics import median
from typing import Annotated, Any, Literal

import toolcell
from table import Table, decode, parse
from tabulate import tabulate
from toolcell import Failure, Field

__version__ = "0.1.0"

ROOT = Path("/data")
toolcell.needs.read(str(ROOT), "to read the CSV files that you ask about")

File = Annotated[str | None, "A file in the granted folder, such as `sales.csv`. Give this or `text`."]
Text = Annotated[str | None, "The CSV itself, with a header row. Give this or `path`."]
Limit = Annotated[int, Field("The most rows to show.", minimum=1, maximum=1000)]

COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
STATISTICS: dict[str, Callable[[list[Decimal]], Decimal]] = {
    "sum": lambda values: sum(values, Decimal()),
    "mean": lambda values: sum(values, Decimal()) / len(values),
    "median": median,
    "min": min,
    "max": max,
}


@dataclass
class Condition:
    """A test that a row must pass.

    Attributes:
        test: Numeric columns compare as numbers, others as text. `contains` ignores case.
        value: Write numbers like 1234.5. An empty value with = or != tests for an empty cell.
    """

    column: str
    test: Literal["=", "!=", "<", "<=", ">", ">=", "contains"]
    value: str | float


Where = Annotated[Sequence[Condition], "Use only the rows that pass all of these."]


@dataclass
class Column:
    """One column.

    Attributes:
        common: The most frequent values, with their counts.
        statistics: For numbers: sum, mean, median, min and max.
    """

    name: str
    type: Literal["number", "text", "empty"]
    missing: int
    distinct: int
    common: dict[str, int]
    statistics: dict[str, float] | None


@dataclass
class Summary:
    rows: int
    delimiter: str
    columns: list[Column]


@toolcell.query(title="Summarize a CSV file")
def summarize(path: File = None, text: Text = None) -> Summary:
    """Gives each column's type, gaps, common values and statistics. Start here to learn a file's columns."""
    table = load(path, text)
    columns = []
    for index, name in enumerate(table.names):
        counts = Counter([row[index] for row in table.rows])
        missing = counts.pop("", 0)
        common = {shortened(cell): count for cell, count in counts.most_common(5)}
        column = Column(name, "text" if counts else "empty", missing, len(counts), common, None)
        if numbers := table.numbers(index):
            values = [numbers[cell] for cell in counts.elements()]
            column.type = "number"
            column.statistics = {label: float(compute(values)) for label, compute in STATISTICS.items()}
        columns.append(column)
    return Summary(len(table.rows), table.delimiter, columns)


@toolcell.query(title="Select rows of a CSV file")
def select(
    path: File = None,
    text: Text = None,
    columns: Sequence[str] = (),
    where: Where = (),
    sort_by: str | None = None,
    descending: bool = False,
    limit: Limit = 20,
) -> str:
    """Filters and sorts rows, and shows them as a Markdown table.

    Args:
        columns: The columns to show; all of them if there are none.
        sort_by: A column. Empty cells come last.
    """
    table = load(path, text)
    shown = [table.index(name) for name in columns or table.names]
    rows = matching(table, where)
    if sort_by is not None:
        index = table.index(sort_by)
        numbers = table.numbers(index)
        filled = [row for row in rows if row[index]]
        filled.sort(key=lambda row: numbers[row[index]] if numbers else row[index].casefold(), reverse=descending)
        rows = filled + [row for row in rows if not row[index]]
    cells = [[row[index] for index in shown] for row in rows[:limit]]
    return markdown([table.names[index] for index in shown], cells, len(rows))


@toolcell.query(title="Group the rows of a CSV file")
def aggregate(
    path: File = None,
    text: Text = None,
    group_by: Sequence[str] = (),
    column: str | None = None,
    statistic: Literal["sum", "mean", "median", "min", "max"] = "sum",
    where: Where = (),
    limit: Limit = 20,
) -> str:
    """Counts the rows of each group and computes a statistic, as a Markdown table with the largest first.

    Args:
        group_by: The columns whose values make a group; with none, all rows are one group.
        column: The numeric column to compute over, skipping empty cells. Leave it out to count only.
    """
    table = load(path, text)
    keys = [table.index(name) for name in group_by]
    groups: defaultdict[tuple[str, ...], list[list[str]]] = defaultdict(list)
    for row in matching(table, where):
        groups[tuple([row[key] for key in keys])].append(row)
    if column is None:
        counted = sorted(groups.items(), key=lambda group: -len(group[1]))
        return markdown([*group_by, "rows"], [[*key, str(len(rows))] for key, rows in counted[:limit]], len(groups))

    index = table.index(column)
    numbers = table.numbers(index)
    if numbers is None:
        raise Failure("not_numeric", f"column {column!r} does not hold only numbers; `summarize` shows which do")
    results = {}
    for key, rows in groups.items():
        if values := [numbers[row[index]] for row in rows if row[index]]:
            results[key] = STATISTICS[statistic](values)
    ranked = sorted(groups, key=lambda key: results.get(key, Decimal("-Infinity")), reverse=True)
    cells = [
        [*key, str(len(groups[key])), f"{float(results[key]):.15g}" if key in results else ""] for key in ranked[:limit]
    ]
    return markdown([*group_by, "rows", f"{statistic} of {column}"], cells, len(groups))


def load(path: str | None, text: str | None) -> Table:
    if text is not None and path is None:
        return parse(text)
    if path is None or text is not None:
        raise Failure("invalid_input", "give either `path` or `text`")
    try:
        return parse(decode((ROOT / path).read_bytes()))
    except (IsADirectoryError, NotADirectoryError, ValueError):
        raise Failure("not_found", f"{path!r} is not a file") from None


def matching(table: Table, conditions: Sequence[Condition]) -> list[list[str]]:
    rows = table.rows
    for condition in conditions:
        index = table.index(condition.column)
        passes = cell_test(condition, table.numbers(index))
        rows = [row for row in rows if passes(row[index])]
    return rows


def cell_test(condition: Condition, numbers: dict[str, Decimal] | None) -> Callable[[str], bool]:
    wanted = condition.value if isinstance(condition.value, str) else f"{condition.value:.15g}"
    if condition.test == "contains":
        return lambda cell: wanted.casefold() in cell.casefold()
    compare = COMPARISONS[condition.test]
    if not wanted:
        return lambda cell: compare(cell, "")
    if numbers is None:
        return lambda cell: compare(cell, wanted) if cell else condition.test == "!="
    try:
        number = Decimal(wanted)
    except InvalidOperation:
        number = Decimal("NaN")
    if not number.is_finite():
        raise Failure("invalid_input", f"column {condition.column!r} holds numbers; write {wanted!r} like 1234.5")
    return lambda cell: compare(numbers[cell], number) if cell else condition.test == "!="


def shortened(cell: str) -> str:
    return cell if len(cell) <= 200 else f"{cell[:199]}…"


def markdown(names: list[str], rows: list[list[str]], total: int) -> str:
    if not rows:
        return "No rows match."
    header, *body = [[" ".join(shortened(cell).split()).replace("|", r"\|") for cell in row] for row in [names, *rows]]
    # Cells are shown as they are written: a postcode keeps its zeros.
    table = tabulate(body, header, tablefmt="github", disable_numparse=True)
    return table if len(rows) == total else f"{table}\n\nThe first {len(rows)} of {total} rows."
