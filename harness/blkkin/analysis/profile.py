"""Each volume's workload, as someone who sizes storage wants it."""

from collections import defaultdict
from typing import Any

from blkkin.analysis import sample, units
from blkkin.analysis.filters import Selection
from blkkin.analysis.quantiles import Distribution, fine_bin
from blkkin.analysis.view import Block, Table
from blkkin.store import Store
from blkkin.store.reader import Row

BLOCK = 4096
_MOST_STEPS = 120
# A request is sequential if it continues one of so many before it.
_STREAMS = 32
_HOTTEST = 5
_FEWEST_REVISITS = 10
_SPARKS = " ▁▂▃▄▅▆▇█"
_DETAILED = 3


def _load(selection: Selection) -> None:
    selection.store.execute(f"""
        CREATE OR REPLACE TEMP TABLE io AS
        WITH numbered AS (
            SELECT coalesce(volume, '') AS volume, vm, op, coalesce(byte_offset, 0) AS first_byte,
                   coalesce(byte_count, 0) AS bytes, start_ns, duration_ns, weight,
                   row_number() OVER (PARTITION BY volume, op ORDER BY start_ns) AS number
            FROM {selection.timed})
        SELECT a.*, a.op IN ('read', 'write') AS moves_data,
               coalesce(a.number - b.number <= {_STREAMS}, false) AS sequential
        FROM numbered a ASOF LEFT JOIN numbered b
          ON a.volume = b.volume AND a.op = b.op AND a.first_byte = b.first_byte + b.bytes
         AND a.number > b.number
    """)


def _totals(store: Store) -> list[Row]:
    return store.rows(f"""
        SELECT volume, mode(vm) AS vm, sum(weight) AS requests, count(*) AS traces,
               greatest(max(start_ns + duration_ns) - min(start_ns), 1) / 1e9 AS seconds,
               requests / seconds AS iops,
               coalesce(sum(weight * bytes) FILTER (moves_data), 0) / 1e6 / seconds AS mb_per_s,
               coalesce(sum(weight) FILTER (op = 'read'), 0) / requests AS read_share,
               coalesce(sum(weight) FILTER (op = 'write'), 0) / requests AS write_share,
               sum(weight * sequential::INT) FILTER (moves_data) / sum(weight) FILTER (moves_data)
               AS sequential_share,
               sum(weight * (first_byte % {BLOCK} > 0 OR bytes % {BLOCK} > 0)::INT)
               FILTER (moves_data) / sum(weight) FILTER (moves_data) AS misaligned_share,
               sum(weight::DOUBLE * duration_ns) / 1e9 / seconds AS queue_depth_mean,
               max(first_byte + bytes) AS extent_bytes
        FROM io GROUP BY volume ORDER BY requests DESC, volume
    """)


def _distributions(store: Store, source: str, column: str) -> dict[str, Distribution]:
    bins = store.execute(f"""
        SELECT volume, list((low, high, weight)) FROM (
            SELECT volume, min({column}) AS low, max({column}) AS high, sum(weight) AS weight
            FROM {source} GROUP BY volume, {fine_bin(column)})
        GROUP BY volume
    """)
    return {volume: Distribution(rows) for volume, rows in bins.fetchall()}


_ARRIVALS = """(
    SELECT volume, 1 AS weight, change,
           sum(change) OVER (PARTITION BY volume ORDER BY time, change ROWS UNBOUNDED PRECEDING)
           AS depth
    FROM (SELECT volume, start_ns AS time, 1 AS change FROM io
          UNION ALL SELECT volume, start_ns + duration_ns, -1 FROM io)
    QUALIFY change = 1)"""


def _working_sets(store: Store) -> dict[str, Row]:
    """How often blocks were read once and twice tells how many were not read yet (Chao1)."""
    rows = store.rows(f"""
        WITH random AS (FROM io WHERE op = 'read' AND NOT sequential AND bytes > 0),
        grain AS (
            SELECT volume, greatest({BLOCK}, 2 ** floor(log2(avg(bytes))))::BIGINT AS grain
            FROM random GROUP BY volume),
        reads AS (
            SELECT volume, grain, count(*) AS times FROM (
                SELECT volume, grain, unnest(generate_series(
                    first_byte // grain, (first_byte + bytes - 1) // grain)) AS block
                FROM random JOIN grain USING (volume))
            GROUP BY volume, grain, block)
        SELECT volume, grain * count(*) AS seen, sum(times - 1) AS revisits,
               seen + grain * count(*) FILTER (times = 1) * (count(*) FILTER (times = 1) - 1)
               // (2 * count(*) FILTER (times = 2) + 2) AS estimate
        FROM reads GROUP BY volume, grain
    """)
    return {row["volume"]: row for row in rows}


def _hottest(selection: Selection) -> dict[str, list[Row]]:
    sample.draw(selection.store, f"SELECT *, 0 AS stratum FROM {selection.timed}")
    rows = selection.store.execute(f"""
        WITH made AS (SELECT trace_key, coalesce(volume, '') AS volume,
                             w / sum(w) OVER (PARTITION BY volume) AS part FROM request)
        SELECT volume, object, sum(part) AS share
        FROM made JOIN (SELECT DISTINCT trace_key, object FROM piece WHERE object IS NOT NULL)
             USING (trace_key)
        GROUP BY volume, object
        QUALIFY row_number() OVER (PARTITION BY volume ORDER BY share DESC, object) <= {_HOTTEST}
        ORDER BY share DESC, object
    """)
    hottest = defaultdict(list)
    for volume, name, share in rows.fetchall():
        hottest[volume].append({"object": name, "share": round(share, 4)})
    return hottest


def _over_time(store: Store) -> dict[str, list[Row]]:
    """Steps of whole seconds. The last is left out if it is not the only one, being partial."""
    ((first, last),) = store.execute("SELECT min(start_ns), max(start_ns) FROM io").fetchall()
    seconds = (last - first) // units.SECOND // _MOST_STEPS + 1
    step = seconds * units.SECOND
    steps = max(1, (last - first) // step)
    sums = store.execute(f"""
        SELECT volume, (start_ns - {first}) // {step}, sum(weight) / {seconds},
               sum(weight * bytes * moves_data::INT) / 1e6 / {seconds}
        FROM io GROUP BY ALL
    """)
    rates: dict[str, list[Row]] = defaultdict(
        lambda: [{"start_ns": first + i * step, "iops": 0, "mb_per_s": 0} for i in range(steps)]
    )
    for volume, number, iops, mb_per_s in sums.fetchall():
        if number < steps:
            rates[volume][number] |= {"iops": iops, "mb_per_s": mb_per_s}
    return rates


def profile(selection: Selection) -> list[Row]:
    """One row per volume, the busiest first. Leaves the table `io`."""
    store = selection.store
    _load(selection)
    volumes = _totals(store)
    if not volumes:
        raise selection.absence()
    sizes = _distributions(store, "(FROM io WHERE moves_data)", "bytes")
    latencies = _distributions(store, "io", "duration_ns")
    depths = _distributions(store, _ARRIVALS, "depth")
    working_sets, hottest, rates = _working_sets(store), _hottest(selection), _over_time(store)
    for row in volumes:
        name = row["volume"]
        for label, quantile in (("p50", 0.5), ("p99", 0.99)):
            row[f"size_{label}"] = sizes[name].quantile(quantile) if name in sizes else None
        for label, quantile in (("p50", 0.5), ("p99", 0.99), ("p999", 0.999)):
            row[f"latency_{label}_us"] = units.microseconds(latencies[name].quantile(quantile))
        row["queue_depth_p99"] = depths[name].quantile(0.99)
        reads = working_sets.get(name)
        row["random_read_bytes"] = reads["seen"] if reads else 0
        row["working_set_bytes"] = min(reads["estimate"], row["extent_bytes"]) if reads else 0
        row["peak_iops"] = max(row["iops"], *(step["iops"] for step in rates[name]))
        row["peak_mb_per_s"] = max(row["mb_per_s"], *(step["mb_per_s"] for step in rates[name]))
        row["hottest_objects"], row["over_time"] = hottest[name], rates[name]
        row["unreliable"] = _unreliable(row, reads)
    return volumes


def _unreliable(row: Row, reads: Row | None) -> list[str]:
    """A sample hides neighbours in time and most repeated reads, and has few extreme values."""
    sampled = row["traces"] < row["requests"]
    doubts = {
        "sequential_share": sampled,
        "queue_depth_p99": sampled,
        "random_read_bytes": sampled and reads,
        "working_set_bytes": reads and (sampled or reads["revisits"] < _FEWEST_REVISITS),
        "hottest_objects": sampled and row["traces"] < 1000,
        "latency_p99_us": sampled and row["traces"] < 1000,
        "latency_p999_us": sampled and row["traces"] < 10_000,
    }
    return [name for name, doubted in doubts.items() if doubted]


def _sparkline(values: list[float]) -> str:
    group = -(-len(values) // 40)
    peaks = [max(values[i : i + group]) for i in range(0, len(values), group)]
    return "".join(_SPARKS[round(8 * value / (max(peaks) or 1))] for value in peaks)


def _figures(row: Row, sparklines: bool) -> Table:
    def shown(key: str, text: Any) -> str:
        return "-" if row[key] in (None, []) else text(row[key]) + "?" * (key in row["unreliable"])

    def took(label: str) -> str:
        return shown(f"latency_{label}_us", lambda us: units.duration(us * units.MICROSECOND))

    iops, rates = (
        _sparkline([step[key] for step in row["over_time"]]) * sparklines
        for key in ("iops", "mb_per_s")
    )
    figures = {
        "requests/s": f"{row['iops']:,.0f}, peak {row['peak_iops']:,.0f}  {iops}",
        "MB/s": f"{row['mb_per_s']:,.2f}, peak {row['peak_mb_per_s']:,.2f}  {rates}",
        "mix": f"{row['read_share']:.0%} reads, {row['write_share']:.0%} writes",
        "size": f"median {shown('size_p50', units.size)}, p99 {shown('size_p99', units.size)}",
        "latency": f"median {took('p50')}, p99 {took('p99')}, p99.9 {took('p999')}",
        "sequential": shown("sequential_share", units.percent),
        "not aligned to 4 KiB": shown("misaligned_share", units.percent),
        "queue depth": f"mean {row['queue_depth_mean']:.2f}, p99 {shown('queue_depth_p99', str)}",
        "random reads": f"touched {shown('random_read_bytes', units.size)} of a working set of"
        f" about {shown('working_set_bytes', units.size)}"
        if row["random_read_bytes"]
        else "none",
        "hottest objects": shown(
            "hottest_objects",
            lambda objects: ", ".join(
                f"{entry['object']} ({units.percent(entry['share'])})" for entry in objects[:3]
            ),
        ),
    }
    title = (row["volume"] or "Unnamed volume") + (f" of {row['vm']}" if row["vm"] else "")
    title += f": {units.counted(row['requests'], 'request')} in {row['seconds']:,.1f} s"
    return Table(title, [{"figure": name, "value": text} for name, text in figures.items()])


def blocks(volumes: list[Row], *, sparklines: bool = True) -> list[Block]:
    shown: list[Block] = [_figures(row, sparklines) for row in volumes[:_DETAILED]]
    if any(row["unreliable"] for row in volumes[:_DETAILED]):
        shown.append(
            "? marks a figure that sampling or a short recording makes unreliable. "
            "For those, record with `--sample all`, and for longer."
        )
    if len(volumes) > _DETAILED:
        rows = [
            {
                "volume": row["volume"],
                "requests/s": round(row["iops"]),
                "MB/s": round(row["mb_per_s"], 2),
                "reads %": units.cell_percent(row["read_share"]),
                "median bytes": row["size_p50"],
                "median µs": units.cell_us(row["latency_p50_us"] * units.MICROSECOND),
                "depth": round(row["queue_depth_mean"], 2),
            }
            for row in volumes[_DETAILED:]
        ]
        shown.append(Table("Other volumes (select one with --volume for its details)", rows))
    return shown
