"""Which requests a command looks at."""

import re
from dataclasses import dataclass, replace
from typing import Self

from blkkin.analysis import units
from blkkin.errors import BadInput, Failure
from blkkin.store import Store, literal

TIMED = "state IN ('complete', 'cut') AND weight > 0 AND duration_ns IS NOT NULL"
"""The traces that latency figures rest on. Their weights add up to the requests made."""

_LAST_NS = 2**63 - 1


@dataclass(frozen=True)
class Filters:
    """As the user typed them. Several values of one filter are alternatives."""

    since: str | None = None
    until: str | None = None
    vm: tuple[str, ...] = ()
    volume: tuple[str, ...] = ()
    op: tuple[str, ...] = ()
    size: str | None = None
    host: tuple[str, ...] = ()
    osd: tuple[str, ...] = ()
    path: tuple[str, ...] = ()
    workload: tuple[str, ...] = ()


@dataclass(frozen=True)
class Selection:
    """The requests of a store that meet `condition` and start in a range of time."""

    store: Store
    condition: str = "true"
    since_ns: int = 0
    until_ns: int = _LAST_NS

    @property
    def where(self) -> str:
        """A condition on `traces`."""
        return f"{self.condition} AND start_ns >= {self.since_ns} AND start_ns < {self.until_ns}"

    @property
    def traces(self) -> str:
        return f"(FROM traces WHERE {self.where})"

    @property
    def timed(self) -> str:
        return f"(FROM traces WHERE {self.where} AND {TIMED})"

    def starting_at(self, since_ns: int) -> Self:
        return replace(self, since_ns=max(0, since_ns))

    def absence(self) -> Failure:
        """Why there is no timed request."""
        folder = self.store.folder
        if not self.store.rows("SELECT 1 FROM traces LIMIT 1"):
            return Failure(
                f"the store {folder} holds no requests. "
                "Run `blkkin trace start`, and do some I/O on a traced volume."
            )
        states = self.store.rows(
            "SELECT CASE WHEN state IN ('complete', 'cut') THEN 'unsampled' ELSE state END AS why,"
            f" count(*) AS count FROM {self.traces} GROUP BY ALL ORDER BY ALL"
        )
        if states:
            found = ", ".join(f"{row['count']:,} {row['why']}" for row in states)
            return Failure(f"no selected request has a whole, sampled trace ({found}).")
        (known,) = self.store.rows(
            "SELECT min(start_ns) AS first, max(start_ns) AS last,"
            " list_sort(list(DISTINCT volume)) AS volumes FROM traces"
        )
        volumes = [repr(name) for name in known["volumes"] if name is not None]
        return Failure(
            f"no request matches the filters. The store runs from {units.moment(known['first'])}"
            f" to {units.moment(known['last'])}, and its volumes are"
            f" {', '.join(volumes[:5]) or 'unnamed'}{', ...' * (len(volumes) > 5)}."
        )


def _list(values: tuple[str, ...]) -> str:
    # A name that is not UTF-8 is stored with replacement characters.
    texts = (value.encode(errors="surrogateescape").decode(errors="replace") for value in values)
    return f"({', '.join(map(literal, texts))})"


def _osd(name: str) -> str:
    match = re.fullmatch(r"(?:osd\.)?0*([0-9]{1,9})", name.strip())
    if not match:
        raise BadInput(f"{name!r} is not an OSD. Write 2 or osd.2.")
    return f"osd.{match[1]}"


def _size(text: str) -> str:
    low, dash, high = (part.strip() for part in text.partition("-"))
    if not dash:
        return f"byte_count = {units.parse_size(low)}"
    least = units.parse_size(low) if low else 0
    most = units.parse_size(high) if high else _LAST_NS
    if least > most:
        raise BadInput(f"the size range {text!r} ends before it begins.")
    return f"byte_count BETWEEN {least} AND {most}"


def _touching(store: Store, name: str, columns: str, values: tuple[str, ...]) -> str:
    """Requests with a span that has one of the values in one of the columns."""
    table = f"touching_{name}_{abs(hash(values))}"
    test = " OR ".join(f"{column} IN {_list(values)}" for column in columns.split())
    store.execute(
        f"CREATE TEMP TABLE IF NOT EXISTS {table} AS"
        f" SELECT DISTINCT trace_key FROM spans WHERE {test}"
    )
    return f"trace_key IN (FROM {table})"


def _conditions(store: Store, filters: Filters) -> list[str]:
    exact = {"vm": filters.vm, "path": filters.path, "workload": filters.workload}
    exact["op"] = tuple(op.strip().lower().replace("-", "_") for op in filters.op)
    conditions = [f"{column} IN {_list(values)}" for column, values in exact.items() if values]
    if filters.volume:
        names = _list(filters.volume)
        conditions.append(f"(volume IN {names} OR split_part(volume, '/', -1) IN {names})")
    if filters.size is not None:
        conditions.append(_size(filters.size))
    if filters.host:
        conditions.append(_touching(store, "host", "host peer_host", filters.host))
    if filters.osd:
        conditions.append(_touching(store, "osd", "service peer", tuple(map(_osd, filters.osd))))
    return conditions


def select(store: Store, filters: Filters | None = None, *, now_ns: int | None = None) -> Selection:
    """A time such as `15m` counts back from `now_ns`, by default the end of the recording."""
    filters = filters or Filters()
    condition = " AND ".join(_conditions(store, filters)) or "true"
    if filters.since is None and filters.until is None:
        return Selection(store, condition)
    (extent,) = store.rows(
        "SELECT coalesce(min(start_ns), 0) AS first, coalesce(max(start_ns), 0) AS last FROM traces"
    )

    def time(text: str | None, default: int) -> int:
        if text is None:
            return default
        ns = units.parse_time(text, first_ns=extent["first"], now_ns=now_ns or extent["last"])
        return min(max(ns, 0), _LAST_NS)

    since, until = time(filters.since, 0), time(filters.until, _LAST_NS)
    if since > until:
        raise BadInput(
            f"the time range begins at {units.moment(since)}, after its end {units.moment(until)}."
        )
    return Selection(store, condition, since, until)
