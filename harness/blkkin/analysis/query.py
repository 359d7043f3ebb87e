"""The user's own SQL, and its result as a table, CSV or JSON."""

import csv
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from typing import Any, TextIO

import duckdb

from blkkin.analysis.filters import Selection
from blkkin.errors import BadInput
from blkkin.output import printable

_BY_REQUEST = ("traces", "spans", "annotations", "links", "stuck")
_FORMULA_STARTS = ("=", "+", "-", "@")


@dataclass(frozen=True)
class Result:
    columns: list[str]
    rows: Iterator[tuple[Any, ...]]

    def records(self, limit: int | None = None) -> Iterator[dict[str, Any]]:
        return (dict(zip(self.columns, row, strict=True)) for row in islice(self.rows, limit))


def _refusal(error: Exception) -> BadInput:
    text = "\n".join(map(printable, str(error).strip().split("\n")))
    return BadInput(f"the query failed: {text}\nThe views are described in docs/store.md.")


def _plain(value: Any) -> Any:
    """A value that JSON can hold."""
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    return value


def _distinct(names: list[str]) -> list[str]:
    distinct: dict[str, None] = {}
    for name in names:
        label, number = name, 0
        while label in distinct:
            number += 1
            label = f"{name}_{number}"
        distinct[label] = None
    return list(distinct)


def _narrow(selection: Selection) -> None:
    """Hides the views of requests behind ones that hold only the selected requests."""
    selection.store.execute(
        f"CREATE TEMP TABLE selected AS SELECT trace_key FROM {selection.traces};"
        + "".join(
            f"CREATE TEMP VIEW {view} AS"
            f" FROM memory.main.{view} SEMI JOIN selected USING (trace_key);"
            for view in _BY_REQUEST
        )
    )


def run(selection: Selection, query: str) -> Result:
    store = selection.store
    if selection != Selection(store):
        _narrow(selection)
    store.execute("SET autoinstall_known_extensions = false")
    try:
        query.encode()
        if not store.connection.extract_statements(query):
            raise BadInput("the query is empty. Try: SELECT * FROM traces LIMIT 5")
        cursor = store.execute(query)
    except (duckdb.Error, UnicodeError) as error:
        raise _refusal(error) from None

    def rows() -> Iterator[tuple[Any, ...]]:
        try:
            while batch := cursor.fetchmany(2048):
                yield from (tuple(map(_plain, row)) for row in batch)
        except duckdb.Error as error:
            raise _refusal(error) from None

    return Result(_distinct([column[0] for column in cursor.description]), rows())


def _spreadsheet_cell(value: Any) -> Any:
    """Text that neither a spreadsheet nor a terminal will act on."""
    if value is None or isinstance(value, int | float):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def write_csv(result: Result, out: TextIO) -> None:
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(_spreadsheet_cell, result.columns))
    writer.writerows(map(_spreadsheet_cell, row) for row in result.rows)


def write_json(result: Result, out: TextIO) -> None:
    """One array, written row by row, so that a large result needs little memory."""
    separator = "["
    for record in result.records():
        out.write(f"{separator}\n {json.dumps(record, default=str)}")
        separator = ","
    out.write("[]\n" if separator == "[" else "\n]\n")
