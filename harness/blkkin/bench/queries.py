"""How long the analysis commands take, each as a process of its own."""

import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from blkkin import host, progress
from blkkin.bench import environment
from blkkin.bench.folder import write_json
from blkkin.errors import BadInput, Failure
from blkkin.store import literal, open_store
from blkkin.store.reader import Row
from blkkin.store.schema import FORMAT, MANIFEST, TABLES

_TRIALS = 3
_SPANS_PER_SEGMENT = 2_000_000
_COPIED = ("traces", "spans", "annotations")
_NOISE_NS = 256
_PARQUET = "FORMAT parquet, COMPRESSION zstd, PARQUET_VERSION v2, ROW_GROUP_SIZE 200000"


def _copies(table: str, first: int, count: int, period_ns: int) -> str:
    """Each copy has ids and a time of its own. Noise keeps it from compressing too well."""
    noise = f"(hash(copy, t.rowid) % {_NOISE_NS})::BIGINT"
    changed = {
        "trace_key": "xor(trace_key, (hash(copy) >> 1)::BIGINT)",
        "start_ns": f"start_ns + copy * {period_ns} + {noise}",
        "time_ns": f"time_ns + copy * {period_ns} + {noise}",
        "duration_ns": f"duration_ns + {noise}",
        "critical_ns": f"critical_ns + sign(critical_ns) * {noise}",
        "root_only": "root_only::BIGINT",
        "text": "CASE WHEN number IS NULL THEN value END",
    }
    columns = ", ".join(f'{changed.get(name, name)} AS "{name}"' for name in TABLES[table])
    source = f"original_{table} t, range({first}, {first + count}) r(copy)"
    return f"SELECT {columns} FROM {source} ORDER BY copy, t.rowid"


def enlarge(like: Path, spans: int, folder: Path) -> None:
    """Writes a store of at least so many spans: the small one's requests, again and again."""
    small = open_store(like)
    (size,) = small.rows(
        "SELECT sum(span_count) AS spans, max(start_ns) - min(start_ns) + 1 AS period FROM traces"
    )
    if not size["spans"]:
        raise BadInput(f"the store {small.folder} holds no requests.")
    for table in _COPIED:
        small.execute(f"CREATE TEMP TABLE original_{table} AS FROM {table}")
        (folder / table).mkdir()
    copies, each = -(-spans // size["spans"]), max(1, _SPANS_PER_SEGMENT // size["spans"])
    segments = []
    with progress.step("Writing the large store", spans / 1e6) as step:
        for first in range(0, copies, each):
            name, sizes = f"{first:010}", {}
            for table in _COPIED:
                file = folder / table / f"{name}.parquet"
                query = _copies(table, first, min(each, copies - first), size["period"])
                small.execute(f"COPY ({query}) TO {literal(file)} ({_PARQUET})")
                sizes[table] = file.stat().st_size
            segments.append({"name": name, "tables": sizes, "in_flight": 0})
            step.fraction = min(1, (first + each) / copies)
    now_ns = small.now_ns + (copies - 1) * size["period"]
    write_json(folder / MANIFEST, {"format": FORMAT, "now_ns": now_ns, "segments": segments})


def _trial(arguments: list[str]) -> dict[str, float]:
    start = time.monotonic()
    command = [sys.executable, "-m", "blkkin", *arguments]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise Failure(f"blkkin {arguments[0]} failed.")
    return {
        "seconds": time.monotonic() - start,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "memory_mib": usage.ru_maxrss / 1024,
    }


def _measure(folder: Path) -> list[Row]:
    with open_store(folder) as store:
        (row,) = store.rows("SELECT sum(span_count) AS spans, max(trace_id) AS id FROM traces")
    more = {"show": [row["id"]], "sql": ["SELECT count(*) FROM traces"], "diff": [str(folder)]}
    measured = []
    with progress.step(f"Timing the commands on {row['spans']:,} spans", 10 + row["spans"] / 2e6):
        for name in ("breakdown", "why", "show", "slowest", "top", "profile", "diff", "sql"):
            trials = [_trial([name, str(folder), *more.get(name, [])]) for _ in range(_TRIALS)]
            measured.append({"spans": row["spans"], "command": name, "trials": trials})
    return measured


def run(like: Path, spans: int, out: Path | None) -> list[Row]:
    """The median of the trials."""
    with tempfile.TemporaryDirectory(prefix="blkkin-querybench-") as large:
        measured = _measure(like)
        # In a process of its own, since a command inherits its parent's peak memory.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(enlarge, like, spans, Path(large)).result()
        measured += _measure(Path(large))
    if out:
        out.mkdir(parents=True, exist_ok=True)
        machine = environment.describe(host.run, [])
        write_json(out / "trials.json", {"environment": machine, "rows": measured})
    return [
        {"spans": row["spans"], "command": row["command"]}
        | {
            figure: round(statistics.median(trial[figure] for trial in row["trials"]), 2)
            for figure in row["trials"][0]
        }
        for row in measured
    ]
