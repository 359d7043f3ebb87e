"""A DuckDB connection with a store's views."""

import re
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import duckdb

from blkkin.errors import BadInput, Failure
from blkkin.store.schema import MANIFEST, ROUND_COLUMNS, ROUNDS, STUCK, TABLES, selection
from blkkin.store.snapshot import Segment, Snapshot, read_json

Parameters = Sequence[object] | Mapping[str, object] | None
Row = dict[str, Any]


def find_store(path: Path | str) -> Path:
    """The store at `path`, which is a store or a run folder."""
    try:
        for folder in (Path(path), Path(path) / "store"):
            if (folder / MANIFEST).is_file():
                return folder
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from error
    if not Path(path).exists():
        raise BadInput(f"{path} does not exist")
    raise BadInput(f"{path} is neither a store nor a run folder: it has no {MANIFEST}")


def open_store(path: Path | str) -> "Store":
    """The store as it is now. Open it again to see what the collector has added since."""
    return Store(find_store(path))


def literal(value: object) -> str:
    if value is None:
        return "NULL"
    return "'" + str(value).replace("'", "''") + "'"


def _values(columns: Mapping[str, str], rows: Sequence[Row]) -> str:
    """A query that yields `rows`. Parameters would make DuckDB import numpy, which is slow."""
    typed = (
        ", ".join(f"{literal(row.get(name))}::{kind}" for name, kind in columns.items())
        for row in rows or [{}]
    )
    values = ", ".join(f"({row})" for row in typed)
    names = ", ".join(f'"{name}"' for name in columns)
    return f"(SELECT * FROM (VALUES {values}) AS v({names}){'' if rows else ' LIMIT 0'})"


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._snapshot = Snapshot(folder)
        self.now_ns = self._snapshot.now_ns
        self.connection = duckdb.connect()
        # The files stay open for as long as anything uses the connection.
        weakref.finalize(self.connection, self._snapshot.close)
        try:
            self._create_views()
        except duckdb.Error as error:
            raise Failure(f"the store {folder} is damaged: {error}") from error

    def _create_views(self) -> None:
        segments = self._snapshot.segments
        rounds = read_json(self.folder / ROUNDS) if (self.folder / ROUNDS).exists() else []
        if not isinstance(rounds, list) or not all(isinstance(row, dict) for row in rounds):
            raise BadInput(f"{self.folder / ROUNDS} is not a list of rounds")
        self._has_rounds = bool(rounds)
        self._has_wide_ids = any("wide_ids" in segment.files for segment in segments)
        self.connection.execute(
            "SET enable_progress_bar = false; SET parquet_metadata_cache = true;"
            f"CREATE TABLE rounds AS {_values(ROUND_COLUMNS, rounds)}"
        )
        views = {table: self._view(table, segments) for table in TABLES}
        flying = [segment for segment in segments if segment.in_flight]
        views["stuck"] = STUCK.format(spans=self._select("spans", flying))
        self.connection.execute(
            ";".join(f"CREATE VIEW {name} AS {query}" for name, query in views.items())
        )

    def _select(self, table: str, segments: Sequence[Segment]) -> str:
        files = [segment.files[table] for segment in segments if table in segment.files]
        source = f"read_parquet({files})" if files else _values(TABLES[table], [])
        return f"SELECT {selection(table, self._has_wide_ids)} FROM {source} AS stored"

    def _view(self, table: str, segments: Sequence[Segment]) -> str:
        query = self._select(table, segments)
        if table != "traces":
            return query
        labels = {name: kind for name, kind in ROUND_COLUMNS.items() if not name.endswith("_ns")}
        if not self._has_rounds:
            nulls = ", ".join(f'NULL::{kind} AS "{name}"' for name, kind in labels.items())
            return f"SELECT *, {nulls} FROM ({query})"
        return (
            f"SELECT t.*, {', '.join(f'r.{name}' for name in labels)} FROM ({query}) t"
            " LEFT JOIN rounds r ON t.start_ns >= r.start_ns AND t.start_ns < r.end_ns"
        )

    def execute(self, query: str, parameters: Parameters = None) -> duckdb.DuckDBPyConnection:
        return self.connection.execute(query, parameters)

    def rows(self, query: str, parameters: Parameters = None) -> list[Row]:
        result = self.execute(query, parameters)
        names = [column[0] for column in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def trace(self, trace_id: str) -> dict[str, list[Row]]:
        """One trace's rows of `traces`, `spans`, `annotations` and `links`.

        It reads only the segment that holds the trace.
        """
        digits = trace_id.strip().lower().removeprefix("0x")
        if not re.fullmatch(r"[0-9a-f]{1,32}", digits):
            raise BadInput(f"{trace_id!r} is not a trace id, which has 16 or 32 hexadecimal digits")
        key = int.from_bytes(bytes.fromhex(digits.zfill(16)[-16:]), signed=True)
        segments = [segment for segment in self._snapshot.segments if "traces" in segment.files]
        files = [segment.files["traces"] for segment in segments]
        where = f"WHERE trace_key = '{key}'::BIGINT"
        found = files and self.rows(f"SELECT filename FROM read_parquet({files}) {where} LIMIT 1")
        if not found:
            raise BadInput(f"the store {self.folder} has no trace {digits}")
        home = [segments[files.index(found[0]["filename"])]]
        order = {
            "traces": "start_ns",
            "spans": "span_id",
            "annotations": "span_id, time_ns",
            "links": "span_id",
        }
        return {
            table: self.rows(f"FROM ({self._view(table, home)}) {where} ORDER BY {columns}")
            for table, columns in order.items()
        }

    def close(self) -> None:
        self.connection.close()
        self._snapshot.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
