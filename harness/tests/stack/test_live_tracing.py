"""Clocks, sampling and stuck requests on the real cluster."""

import math
import time

import pytest

from blkkin import delay
from blkkin.bench import fio
from faults import clock_skew, eventually, link_delay, wait_until_clean
from load import SIZE, count, filled_export, frozen, query, running

full = pytest.mark.full

WRITES = {"rw": "randwrite", "bs": "4k", "size": SIZE}
# The root's own final counts of writes.
COUNTED = "FROM counters WHERE op = 'write' ORDER BY requests DESC LIMIT 1"
ALL_OSDS = """
    SELECT trace_key FROM spans WHERE layer = 'bluestore'
    GROUP BY trace_key HAVING count(DISTINCT service) = 3
"""


@pytest.fixture(scope="module")
def export(cluster, make_module_image):
    with filled_export(cluster, make_module_image()) as options:
        yield options


def await_writes(store, more=20):
    recent = f"traces WHERE op = 'write' AND state = 'complete' AND start_ns > {time.time_ns()}"
    eventually(lambda: count(store, recent) >= more)


def await_counters(store, requests):
    """The root sends them once a second."""
    eventually(lambda: [row["requests"] for row in query(store, COUNTED)] == [requests])


def assert_causal(store):
    # Each side of a round trip lies within it, and each network span joins its neighbours.
    outside = """
        spans s JOIN spans p ON (s.trace_key, s.parent_id) = (p.trace_key, p.span_id)
        WHERE s.stage IN ('msgr.frame', 'msgr.network') AND (s.start_ns < p.start_ns
              OR s.start_ns + s.duration_ns > p.start_ns + p.duration_ns)"""
    unjoined = """
        spans n ANTI JOIN (FROM spans WHERE stage = 'msgr.receive') r
        ON (r.trace_key, r.parent_id, r.start_ns)
         = (n.trace_key, n.parent_id, n.start_ns + n.duration_ns) WHERE n.stage = 'msgr.network'"""
    assert count(store, outside) == count(store, unjoined) == 0


def stall(cluster, seconds):
    """osd.1, which every write needs, stands still."""
    script = 'p=$(systemctl show --value -p MainPID "$0"); kill -STOP $p; sleep $1; kill -CONT $p'
    cluster.run("node2", ["sh", "-c", script, "ceph-osd@1", seconds])


def test_a_request_is_queryable_while_the_recording_goes_on(cluster, export, recording):
    with recording("all") as store, running(cluster, export):
        await_writes(store)
    uneven = """(
        SELECT trace_key FROM traces t JOIN spans USING (trace_key)
        GROUP BY trace_key, t.duration_ns HAVING sum(critical_ns) IS DISTINCT FROM t.duration_ns)"""
    assert count(store, uneven) == count(store, "losses") == 0


@full
def test_the_delay_until_a_request_can_be_seen_is_measured(cluster):
    stored, shown = delay.measure(cluster, 4)
    assert 0 < shown["seen"] <= stored["seen"] <= stored["requests"]
    assert 0 < stored["min_s"] <= shown["min_s"] <= shown["max_s"] < 60


def test_a_stopped_osd_and_the_requests_that_it_holds_are_named(cluster, export, recording):
    """With -s, this prints how long that takes."""
    with recording("all") as store, running(cluster, export) as load:
        await_writes(store)
        with frozen(cluster, "node2", "ceph-osd@1"):
            since = time.monotonic()
            stuck = eventually(lambda: query(store, "FROM stuck WHERE held_by = 'osd.1'"), 15)
            print(f"osd.1 was named after {time.monotonic() - since:.2f} s.")
        await_writes(store)
    wait_until_clean(cluster)

    assert {row["op"] for row in stuck} == {"write"}
    assert count(store, "stuck") == 0
    assert count(store, "traces WHERE op = 'write'") == load.result.requests
    held = f"traces WHERE trace_key IN {[row['trace_key'] for row in stuck]}"
    assert query(store, f"SELECT DISTINCT state, duration_ns > 1e9 AS long FROM {held}") == [
        {"state": "complete", "long": True}
    ]


def test_every_slow_request_is_kept_whole_beside_a_thin_sample(cluster, export, recording):
    # A bucket's limit, so that the root's own histogram says how many requests were slower.
    power = 27
    with recording("1/1000", keep_slower_than=f"{2**power}ns") as store:
        with running(cluster, export, rate_iops=200) as load:
            for _ in range(3):
                before = count(store, "counters")
                eventually(lambda before=before: count(store, "counters") > before)
                stall(cluster, 0.3)
        await_counters(store, load.result.requests)

    slow = f"traces WHERE op = 'write' AND duration_ns > {2**power}"
    counted = sum(query(store, COUNTED)[0]["buckets"][power - 11 :])
    assert counted >= 3
    assert count(store, slow) == counted
    assert count(store, f"{slow} AND state = 'complete' AND trace_key IN ({ALL_OSDS})") == counted
    assert count(store, f"traces WHERE weight = 0 AND duration_ns < {2**power}") == 0


@full
def test_default_sampling_does_not_miss_one_stall_in_a_minute(cluster, export, recording):
    with recording("10/s") as store, running(cluster, export, iodepth=1, rate_iops=200) as load:
        time.sleep(45)
        before = time.time_ns()
        stall(cluster, 0.2)
        after = time.time_ns()
        time.sleep(15)
    during = f"start_ns < {after} AND start_ns + duration_ns > {before}"
    assert count(store, f"traces WHERE duration_ns > 180e6 AND {during}") >= 1
    assert count(store, "traces") < load.result.requests / 2


@pytest.mark.parametrize(
    "shape",
    [
        pytest.param({"rate_iops": 300}, marks=full),
        {"thinktime": "1500ms", "thinktime_blocks": 600},
    ],
    ids=["steady", "bursty"],
)
def test_weighted_figures_agree_with_the_roots_counters(cluster, export, recording, shape):
    job = {**export, **WRITES, **shape, "iodepth": 4, "io_size": 3000 * 4096}
    with recording("20/s") as store:
        requests = fio.parse(fio.run(cluster, job)).requests
        await_counters(store, requests)
    (counted,) = query(store, COUNTED)
    mean = counted["latency_ns"] / requests
    # Horvitz and Thompson's estimates, and their variances.
    (sample,) = query(
        store,
        f"""SELECT count(*) AS traces, sum(weight) AS n, sum(weight * (weight - 1)) AS n_variance,
                   sum(weight * duration_ns) / sum(weight) AS mean,
                   sum(weight * (weight - 1) * (duration_ns - {mean}::DOUBLE) ^ 2) / sum(weight) ^ 2
                       AS mean_variance
            FROM traces WHERE op = 'write' AND weight > 0""",
    )
    assert sample["traces"] < requests * 0.75
    # Four standard errors, and a little for the long tail that a sample's variance misses.
    assert abs(sample["n"] - requests) <= 4 * math.sqrt(sample["n_variance"])
    assert abs(sample["mean"] - mean) <= 4 * math.sqrt(sample["mean_variance"]) + 0.1 * mean


def test_a_link_delay_is_network_time_and_not_skew(cluster, export, recording):
    with link_delay(cluster, "node2", 0.005), recording("all") as store:
        fio.run(cluster, {**export, **WRITES, "number_ios": 100})
    fastest = """
        SELECT 'node2' IN (host, peer_host) AS delayed, min(duration_ns) / 1e6 AS ms
        FROM spans WHERE stage = 'msgr.network' GROUP BY 1 ORDER BY 1"""
    direct, delayed = (row["ms"] for row in query(store, fastest))
    assert direct < 1
    assert 5 <= delayed < 6
    assert count(store, "clocks WHERE offset_ns = 0") == len(cluster.nodes)


@full
def test_skewed_clocks_are_measured_and_corrected(cluster, export, recording):
    skews = {"client": 0, "node1": 0, "node2": 0.250, "node3": -0.040}
    with clock_skew(cluster, "node2", skews["node2"]), clock_skew(cluster, "node3", skews["node3"]):
        before = time.time_ns()
        with recording("all") as store:
            requests = fio.parse(
                fio.run(cluster, {**export, **WRITES, "number_ios": 1500})
            ).requests
            await_counters(store, requests)
            shown = {row["node"]: row["clock_offset_ns"] for row in cluster.tracing_status()}

    clocks = query(store, "FROM clocks")
    print(clocks)
    expected = {node: pytest.approx(skew * 1e9, abs=100e3) for node, skew in skews.items()}
    assert {row["host"]: row["offset_ns"] for row in clocks} == expected
    assert shown == expected
    assert count(store, f"traces WHERE state = 'complete' AND start_ns > {before}") >= requests
    assert_causal(store)


@full
def test_a_wall_clock_that_is_stepped_under_load_distorts_nothing(cluster, export, recording):
    def offset():
        rows = cluster.tracing_status()
        return next(row["clock_offset_ns"] for row in rows if row["node"] == "node2")

    with (
        clock_skew(cluster, "node2", 0) as step,
        recording("all") as store,
        running(cluster, export) as load,
    ):
        for skew in (8, 1):
            await_writes(store)
            step(skew)
            eventually(lambda skew=skew: offset() == pytest.approx(skew * 1e9, abs=1e6))
        await_writes(store)

    whole = "traces WHERE op = 'write' AND state = 'complete'"
    assert (count(store, whole), count(store, "losses")) == (load.result.requests, 0)
    # A step in any span would make it outlast its request.
    outlasting = """
        spans s JOIN traces t USING (trace_key)
        WHERE s.duration_ns < 0 OR s.stage = 'msgr.network' AND s.duration_ns > t.duration_ns"""
    assert count(store, outlasting) == 0
    assert_causal(store)
