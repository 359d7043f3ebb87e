"""Tables on standard output, for people or as JSON."""

import json
import sys
from collections.abc import Mapping, Sequence


def printable(value: object) -> str:
    """Text in which no character can command a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))


def _cell(value: object) -> str:
    if value is None:
        return "-"
    return f"{value:.6g}" if isinstance(value, float) else printable(value)


def print_table(rows: Sequence[Mapping[str, object]], *, as_json: bool = False) -> None:
    """The first row's keys are the columns."""
    if as_json:
        print(json.dumps(list(rows), indent=1, default=str))
        return
    if not rows:
        return

    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in rows[0]:
        numeric = any(isinstance(row[column], int | float) for row in rows)
        table.add_column(
            Text(printable(column)), justify="right" if numeric else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row.values()))
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)
