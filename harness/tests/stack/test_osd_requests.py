"""Requests to replicated and erasure-coded pools: whole trees, and times that can be trusted."""

import errno
from collections import Counter
from types import SimpleNamespace

import pytest

from blkkin import catalogue
from blkkin.store import open_store
from osd_site import Site

POOLS = ("replicated", "erasure")
DEPTHS = (1, 32)
REQUESTS = 512
OSDS = ("osd.0", "osd.1", "osd.2")

STEPS = {"osd.dispatch", "osd.queue", "osd.pg_lock", "osd.check"}
MESSAGE = {"msgr.encode", "msgr.send_queue", "msgr.frame", "msgr.network", "msgr.receive"}
ROUND_TRIP = STEPS | MESSAGE
# Sending to a shard can read a cluster map from the store, to share it.
SHARD_READS = {"ec.shard_read", "ec.decode", "ec.read_order", "bluestore.read"}
READING = {"bluestore.metadata_read", "bluestore.device_read", "bluestore.verify"}
COMMITTING = {
    f"bluestore.{step}"
    for step in (
        *("prepare", "throttle", "data_write", "order", "kv_queue", "flush", "kv_submit"),
        *("kv_sync", "finalize", "deferred_throttle", "deferred_queue", "deferred_write"),
    )
}
WAITS = {name for name in catalogue.stages() if name.startswith("osd.wait_")}
# What each stage's children can be. A span whose parent was lost would hang under the root.
CHILDREN = {
    "rados.attempt": MESSAGE | {"osd.op"},
    "msgr.receive": {"msgr.receive_throttle"},
    "osd.op": STEPS
    | WAITS
    | {"osd.object_context", "osd.execute", "osd.replicate", "osd.reply", "ec.read"},
    "osd.object_context": {"bluestore.metadata_read"},
    "osd.execute": {"bluestore.read", "bluestore.metadata_read"},
    "osd.replicate": {"osd.replica", "osd.commit"}
    | {"ec.pipeline", "ec.rmw_read", "ec.encode", "ec.shard_write"},
    "osd.replica": ROUND_TRIP | WAITS | {"osd.replica_op"},
    "osd.replica_op": STEPS | WAITS | {"osd.apply", "osd.commit"},
    "osd.commit": {"bluestore.txc"},
    "ec.read": SHARD_READS,
    "ec.rmw_read": SHARD_READS,
    "ec.shard_read": ROUND_TRIP | WAITS | {"ec.shard_read_op"},
    "ec.shard_read_op": STEPS | WAITS | {"ec.fetch"},
    "ec.fetch": {"bluestore.read"},
    "ec.shard_write": ROUND_TRIP | WAITS | {"ec.shard_write_op"},
    "ec.shard_write_op": STEPS | WAITS | {"osd.apply", "osd.commit"},
    "bluestore.txc": COMMITTING,
    "bluestore.prepare": READING | {"bluestore.allocate"},
    "bluestore.read": READING,
}
OWN_LAYERS = "('messenger', 'osd', 'bluestore')"


def counters(site):
    """Sum of seconds and number of events, over the patched OSDs."""
    totals = Counter()
    for osd in OSDS:
        dump = site.ask(f"tell {osd} perf dump")
        for part, name in (("osd", "op_latency"), ("bluestore", "txc_commit_lat")):
            totals[name, "seconds"] += dump[part][name]["sum"]
            totals[name, "count"] += dump[part][name]["avgcount"]
    return totals


@pytest.fixture(scope="module")
def site(cluster):
    with Site(cluster) as site:
        yield site


@pytest.fixture(scope="module")
def images(site):
    pools = {"replicated": "rbd", "erasure": site.erasure_pool()}
    return {(kind, depth): site.image(pools[kind]) for kind in POOLS for depth in DEPTHS}


@pytest.fixture(scope="module")
def store(site, images, recording):
    with recording("all") as folder:
        for (_, depth), image in images.items():
            site.fio(image, rw="randwrite", iodepth=depth, number_ios=REQUESTS, verify="crc32c")
    with open_store(folder) as store:
        yield store


@pytest.fixture(params=[(kind, depth) for kind in POOLS for depth in DEPTHS], ids=str)
def run(request, store, images):
    def rows(query):
        own = "SELECT s.*, t.op FROM spans s JOIN traces t USING (trace_id) WHERE volume = $1"
        return store.rows(f"WITH own AS ({own}) {query}", [f"rbd/{images[request.param]}"])

    return SimpleNamespace(kind=request.param[0], rows=rows)


def test_each_request_is_one_complete_trace(run):
    traces = run.rows("SELECT op, state, error FROM traces WHERE volume = $1 AND op <> 'flush'")
    assert Counter(tuple(row.values()) for row in traces) == {
        ("write", "complete", 0): REQUESTS,
        ("read", "complete", 0): REQUESTS,
    }


def test_no_span_is_an_orphan(run):
    pairs = run.rows(
        "SELECT DISTINCT p.stage AS parent, c.stage FROM own c"
        " JOIN own p ON (p.trace_id, p.span_id) = (c.trace_id, c.parent_id)"
        f" WHERE c.layer IN {OWN_LAYERS}"
    )
    assert pairs
    assert [pair for pair in pairs if pair["stage"] not in CHILDREN.get(pair["parent"], ())] == []


def test_a_span_ends_within_its_parent(run):
    loose = run.rows(
        "SELECT DISTINCT p.stage AS parent, c.stage FROM own c"
        " JOIN own p ON (p.trace_id, p.span_id) = (c.trace_id, c.parent_id)"
        f" WHERE c.layer IN {OWN_LAYERS} AND c.service = p.service AND c.kind <> 'network'"
        " AND c.stage NOT LIKE 'bluestore.deferred%' AND (c.duration_ns IS NULL"
        " OR c.start_ns + c.duration_ns > p.start_ns + p.duration_ns + 1000)"
    )
    assert loose == []


def test_a_write_commits_on_three_osds_and_a_read_reaches_its_data(run):
    reached = run.rows(
        "SELECT DISTINCT op, stage, count(*) AS spans, count(DISTINCT service) AS osds FROM own"
        " WHERE (op, stage) IN (('write', 'bluestore.txc'), ('read', 'bluestore.read'))"
        " GROUP BY trace_id, op, stage"
    )
    readers = {"replicated": 1, "erasure": 2}[run.kind]
    assert {tuple(row.values()) for row in reached} == {
        ("write", "bluestore.txc", 3, 3),
        ("read", "bluestore.read", readers, readers),
    }


def test_a_round_trip_names_the_osd_that_answers(run):
    trips = run.rows(
        "SELECT DISTINCT p.peer, c.service FROM own c"
        " JOIN own p ON (p.trace_id, p.span_id) = (c.trace_id, c.parent_id)"
        " WHERE c.stage IN ('osd.replica_op', 'ec.shard_write_op', 'ec.shard_read_op')"
    )
    assert trips
    assert all(trip["peer"] == trip["service"] for trip in trips)


def test_under_five_percent_is_unexplained(run):
    shares = run.rows(
        "SELECT op, sum(critical_ns) FILTER (kind = 'group') / sum(critical_ns) AS unexplained"
        " FROM own WHERE op <> 'flush' GROUP BY op"
    )
    print(shares)
    assert {row["op"] for row in shares if row["unexplained"] < 0.05} == {"read", "write"}


OP_LATENCY = """
SELECT count(*) AS count, sum(reply.start_ns - receive.start_ns) / 1e9 AS seconds
FROM spans op
JOIN spans reply ON (reply.trace_id, reply.parent_id) = (op.trace_id, op.span_id)
JOIN spans receive ON (receive.trace_id, receive.parent_id) = (op.trace_id, op.parent_id)
WHERE op.stage = 'osd.op' AND reply.stage = 'osd.reply'
    AND receive.stage = 'msgr.receive' AND receive.service = op.service
"""
COMMIT_LATENCY = """
SELECT count(*) AS count, sum(time_ns - start_ns) / 1e9 AS seconds
FROM spans JOIN annotations USING (trace_id, span_id) WHERE key = 'bluestore.reported'
"""


@pytest.mark.parametrize("depth", DEPTHS)
def test_traces_agree_with_the_osds_counters(site, images, recording, depth):
    with recording("all") as folder:
        before = counters(site)
        site.fio(images["replicated", depth], rw="randrw", iodepth=depth, io_size="16M")
        after = counters(site)
    with open_store(folder) as store:
        for name, query in (("op_latency", OP_LATENCY), ("txc_commit_lat", COMMIT_LATENCY)):
            [traced] = store.rows(query)
            counted = {part: after[name, part] - before[name, part] for part in traced}
            print(name, traced, counted)
            # The counters also see the few requests that open and close the image.
            assert traced == pytest.approx(counted, rel=0.05), name


def test_a_cache_hit_is_told_from_a_device_read(site, images, recording):
    site.ceph("tell osd.* cache drop")
    with recording("all") as folder:
        site.fio(images["replicated", 1], rw="read", size="4k", loops=2, invalidate=0)
    with open_store(folder) as store:
        reads = store.rows(
            "SELECT trace_id IN (SELECT trace_id FROM spans WHERE stage = 'bluestore.device_read'),"
            " trace_id IN (SELECT trace_id FROM annotations WHERE key = 'bluestore.cache_hit')"
            " FROM traces WHERE op = 'read' ORDER BY start_ns"
        )
    assert [tuple(read.values()) for read in reads] == [(True, False), (False, True)]


def test_discards_and_error_replies(site, recording):
    image = site.image("rbd")
    with recording("all") as folder:
        for options in (
            {"rw": "trim", "offset": "64k", "bs": "64k"},
            {"rw": "trim", "offset": "128k", "bs": "128k"},
            {"rw": "trim", "bs": "256k"},
            {"rw": "trim", "bs": "256k"},
            {"rw": "read", "bs": "4k"},
        ):
            site.fio(image, size=options["bs"], **options)
    with open_store(folder) as store:
        traces = store.rows("FROM traces WHERE op <> 'flush' ORDER BY start_ns")
        assert [trace["state"] for trace in traces] == ["complete"] * 5
        query = (
            "SELECT DISTINCT stage, key, number FROM spans"
            " JOIN annotations USING (trace_id, span_id) WHERE trace_id = ?"
            " AND stage IN ('osd.op', 'bluestore.txc') AND key <> 'bluestore.reported'"
        )
        zero, truncate, remove, again, read = (
            {tuple(row.values()) for row in store.rows(query, [trace["trace_id"]])}
            for trace in traces
        )
        logged = store.rows("SELECT trace_id FROM spans WHERE stage = 'osd.log_error'")
    assert zero == {("bluestore.txc", "bluestore.zero", None)}
    assert truncate == {("bluestore.txc", "bluestore.truncate", None)}
    assert ("bluestore.txc", "bluestore.remove", None) in remove
    assert again == read == {("osd.op", "error", errno.ENOENT)}
    assert logged == [{"trace_id": traces[3]["trace_id"]}]


def test_an_injected_delay_lies_in_named_stages(cluster, images, recording):
    with Site(cluster) as site:
        for option, value in (("duration", 0.02), ("probability", 1)):
            site.later(f"tell osd.* config unset osd_debug_inject_dispatch_delay_{option}")
            site.ceph(f"tell osd.* config set osd_debug_inject_dispatch_delay_{option} {value}")
        with recording("all") as folder:
            site.fio(images["replicated", 1], rw="read", number_ios=4)
    with open_store(folder) as store:
        rows = store.rows(
            "SELECT stage, min(critical_ns) / 1e6 AS ms FROM spans WHERE layer = 'osd' GROUP BY ALL"
        )
    shortest = {row["stage"]: row["ms"] for row in rows}
    # The OSD sleeps once before it queues a request, and twice around taking the lock.
    assert shortest["osd.dispatch"] > 19.9
    assert shortest["osd.pg_lock"] > 39.8
    assert shortest["osd.op"] < 10


def test_a_fast_read_does_not_wait_for_the_last_shard(site, recording):
    pool = site.erasure_pool()
    site.ceph(f"osd pool set {pool} fast_read true")
    image = site.image(pool)
    with recording("all") as folder:
        site.fio(image, rw="randread", number_ios=32)
    with open_store(folder) as store:
        reads = store.rows(
            "SELECT state, count(*) AS shards, count(key) AS detached"
            " FROM traces JOIN spans USING (trace_id)"
            " LEFT JOIN (FROM annotations WHERE key = 'detached') USING (trace_id, span_id)"
            " WHERE stage = 'ec.shard_read' GROUP BY trace_id, state"
        )
    assert reads == [{"state": "complete", "shards": 3, "detached": 1}] * 32
