"""How long after its end a request can be seen: in the store, and in Zipkin."""

import statistics
import tempfile
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from blkkin import progress
from blkkin.bench import fio
from blkkin.bench.paths import named
from blkkin.cluster import Cluster
from blkkin.errors import Failure
from blkkin.replay import require_stopped
from blkkin.store import literal, open_store

# Few enough for Zipkin to get nearly all, and out of step with every timer on the way.
_PAUSE = "431ms"
_POLL_SECONDS = 0.02
_PATIENCE_SECONDS = 5


def _is_in_zipkin(url: str, trace_id: str) -> bool:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        opener.open(f"{url}/api/v2/trace/{trace_id}", timeout=60).close()
    except urllib.error.URLError as error:
        if getattr(error, "code", None) != 404:
            raise Failure(f"Zipkin at {url} does not answer: {error.reason}") from error
        return False
    return True


class _Watch:
    """Seconds from each write's end to the first answer that holds it, by trace id."""

    def __init__(self, store: Path, volume: str, zipkin_url: str) -> None:
        self.stored: dict[str, float] = {}
        self.shown: dict[str, float] = {}
        self._ends: dict[str, float] = {}
        self._store, self._volume, self._zipkin_url = store, volume, zipkin_url

    def look(self) -> None:
        with open_store(self._store) as store:
            writes = store.execute(
                "SELECT trace_id, (start_ns + duration_ns) / 1e9 FROM traces WHERE op = 'write'"
                f" AND state = 'complete' AND volume = {literal(self._volume)}"
            ).fetchall()
            now = time.time()
        for trace_id, end in writes:
            self.stored.setdefault(trace_id, now - end)
            if trace_id not in self.shown:
                self._ends.setdefault(trace_id, end)
        # One that was not selected never comes.
        self.look_in_zipkin(now - 2 * _PATIENCE_SECONDS)

    def look_in_zipkin(self, since: float) -> None:
        for trace_id, end in list(self._ends.items()):
            if end >= since and _is_in_zipkin(self._zipkin_url, trace_id):
                self.shown[trace_id] = time.time() - self._ends.pop(trace_id)


def _row(place: str, requests: int, seconds: list[float]) -> dict[str, object]:
    if not seconds:
        raise Failure(f"No request reached {place}. See `blkkin doctor`.")
    figures = {"min_s": min(seconds), "median_s": statistics.median(seconds), "max_s": max(seconds)}
    rounded = {name: round(value, 2) for name, value in figures.items()}
    return {"place": place, "requests": requests, "seen": len(seconds), **rounded}


def measure(cluster: Cluster, seconds: float) -> list[dict[str, object]]:
    """The cluster must be local: this machine's clock is compared with the traces'."""
    require_stopped(cluster)
    job = {"rw": "randwrite", "bs": "4k", "size": "8M", "thinktime": _PAUSE}
    timed = {"time_based": 1, "runtime": round(seconds)}
    with (
        progress.step("Watching requests arrive", seconds + 20),
        named("rbd").serve(cluster, False) as target,
        tempfile.TemporaryDirectory(prefix="blkkin-") as store,
        ThreadPoolExecutor() as pool,
    ):
        watch = _Watch(Path(store), target.volume, cluster.zipkin_url)
        try:
            cluster.start_tracing("all", out=Path(store))
            load = pool.submit(fio.run, cluster, {**target.fio_options, **job, **timed})
            busy_at = time.monotonic()
            while time.monotonic() < busy_at + _PATIENCE_SECONDS:
                busy_at = busy_at if load.done() else time.monotonic()
                watch.look()
                time.sleep(_POLL_SECONDS)
        finally:
            cluster.stop_tracing()
    watch.look_in_zipkin(0)
    requests = fio.parse(load.result()).requests
    places = {"the store": watch.stored, "Zipkin": watch.shown}
    return [_row(place, requests, list(seen.values())) for place, seen in places.items()]
