"""The store and the filters that every analysis command takes."""

import functools
import inspect
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

from blkkin.cli.options import Inventory
from blkkin.errors import BadInput, Failure

if TYPE_CHECKING:
    from blkkin.analysis.filters import Selection
    from blkkin.cluster import Cluster

Directory = Annotated[
    Path | None,
    typer.Argument(metavar="[DIR]", help="A run folder or a store. Default: the cluster's store."),
]

# Beyond this, DuckDB works on disk.
_MEMORY = "1400MiB"

# Name: whether it may be repeated, what it takes, and its help.
_FILTERS = {
    "since": (False, "TIME", "From 15m ago, +10s into the recording, 14:30, or an ISO time."),
    "until": (False, "TIME", "Up to this time."),
    "vm": (True, "NAME", "Only this VM."),
    "volume": (True, "NAME", "Only this volume, with or without its pool."),
    "op": (True, "OP", "Only read, write, flush, discard, ..."),
    "size": (False, "SIZE", "Only this size or range: 4k, 4k-64k, 1m-."),
    "host": (True, "NAME", "Only requests that touched this host."),
    "osd": (True, "ID", "Only requests that touched this OSD."),
    "path": (True, "PATH", "Only this path of a benchmark."),
    "workload": (True, "NAME", "Only this workload of a benchmark."),
}


@dataclass(frozen=True)
class Source:
    filters: dict[str, Any]
    inventory: Path | None

    def cluster(self, otherwise: str) -> "Cluster":
        from blkkin.cluster import running

        cluster = running(self.inventory)
        if cluster is None:
            raise BadInput(f"no cluster is running. {otherwise}, or start one with `blkkin up`.")
        return cluster

    def folder(self, directory: Path | None) -> Path:
        return directory or self.cluster("Name a run folder or a store").store

    @contextmanager
    def select(self, directory: Path | None, **replaced: str | None) -> Iterator["Selection"]:
        """`15m` means before now on a cluster, and before the end of a recording."""
        import duckdb

        from blkkin.analysis.filters import Filters, select
        from blkkin.store import literal, open_store

        filters: dict[str, Any] = self.filters | replaced
        now_ns = None if directory else time.time_ns()
        with (
            TemporaryDirectory(prefix="blkkin-") as spill,
            open_store(self.folder(directory)) as store,
        ):
            store.execute(f"SET memory_limit = '{_MEMORY}'; SET temp_directory = {literal(spill)}")
            try:
                yield select(store, Filters(**filters), now_ns=now_ns)
            except (duckdb.IOException, duckdb.InvalidInputException) as error:
                raise Failure(f"the store {store.folder} is damaged: {error}") from error


def with_filters(command: Callable[..., None]) -> Callable[..., None]:
    """Turns a command's first parameter, a `Source`, into the options that make one."""

    @functools.wraps(command)
    def run(inventory: Path | None, **options: Any) -> None:
        given = {name: options.pop(name) for name in _FILTERS}
        filters = {k: tuple(v or ()) if _FILTERS[k][0] else v for k, v in given.items()}
        command(Source(filters, inventory), **options)

    annotations: dict[str, Any] = {
        name: Annotated[
            list[str] | None if repeats else str | None,
            typer.Option(f"--{name}", metavar=metavar, help=text),
        ]
        for name, (repeats, metavar, text) in _FILTERS.items()
    }
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in (annotations | {"inventory": Inventory}).items()
    ]
    parameters = [*list(inspect.signature(command).parameters.values())[1:], *added]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
