"""What a command shows, in a form that both the terminal and the report can draw."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from blkkin.output import print_table, printable


class Table(NamedTuple):
    title: str
    rows: Sequence[Mapping[str, object]]


Block = str | Table
"""A paragraph or a table."""


def print_blocks(blocks: Iterable[Block]) -> None:
    for number, block in enumerate(blocks):
        if number:
            print()
        if isinstance(block, Table):
            print(printable(block.title), flush=True)
            print_table(block.rows)
        else:
            print(printable(block))
