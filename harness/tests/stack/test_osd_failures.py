"""Requests that meet a stock OSD, or one that dies."""

import secrets
import signal

import pytest

from blkkin.bench import fio
from blkkin.store import open_store
from faults import eventually
from osd_site import Site

STOCK = "osd.4"


@pytest.fixture
def site(cluster):
    with Site(cluster) as site:
        yield site


def mixed_pool(site, kind):
    """Each of its placement groups has one stock and two patched OSDs."""
    root = f"test-{secrets.token_hex(4)}"
    site.ceph(f"osd crush add-bucket {root} root")
    site.later(f"osd crush rm {root}")
    for host in ("node1", "node2-stock", "node3"):
        site.ceph(f"osd crush link {host} root={root}")
        site.later(f"osd crush unlink {host} {root}")
    if kind == "erasure":
        return site.erasure_pool(root, groups=16)
    site.ceph(f"osd crush rule create-replicated {root} {root} host")
    site.later(f"osd crush rule rm {root}")
    return site.pool(16, f"replicated {root}")


@pytest.mark.full
@pytest.mark.parametrize("kind", ["replicated", "erasure"])
def test_stock_and_patched_osds_mix(site, recording, kind):
    image = site.image(mixed_pool(site, kind))
    job = {"rw": "randwrite", "iodepth": 8, "number_ios": 512, "verify": "crc32c"}
    with recording("all") as folder:
        site.fio(image, stock=True, **job)
        site.fio(image, **job)
    with open_store(folder) as store:
        traces = store.rows(
            """
            SELECT op, state, cut_at, any_value(peer) FILTER (stage = 'rados.attempt') AS primary,
                list(stage || ' ' || peer) FILTER (key = 'cut') AS cuts,
                count(DISTINCT s.service) FILTER (stage = 'bluestore.txc') AS commits
            FROM traces JOIN spans s USING (trace_id)
            LEFT JOIN (FROM annotations WHERE key = 'cut') USING (trace_id, span_id)
            WHERE op IS DISTINCT FROM 'flush' GROUP BY trace_id, op, state, cut_at
            """
        )
    assert len(traces) == 1024, "the stock client must leave no trace"
    seen = {
        (op, primary == STOCK, state, cut_at, commits, *sorted(cuts or ()))
        for op, state, cut_at, primary, cuts, commits in map(dict.values, traces)
    }
    at_primary = {(op, True, "cut", STOCK, 0, f"rados.attempt {STOCK}") for op in ("read", "write")}
    whole_read = ("read", False, "complete", None, 0)
    reading, writing = f"ec.shard_read {STOCK}", f"ec.shard_write {STOCK}"
    behind_primary = {
        "replicated": {whole_read, ("write", False, "cut", STOCK, 2, f"osd.replica {STOCK}")},
        # The stock OSD holds a data shard, which is read, or parity, which is not.
        "erasure": {
            whole_read,
            ("read", False, "cut", STOCK, 0, reading),
            ("write", False, "cut", STOCK, 2, writing),
            ("write", False, "cut", STOCK, 2, reading, writing),
        },
    }
    assert seen == at_primary | behind_primary[kind]


@pytest.mark.full
def test_an_osd_is_killed_under_load(cluster, site, recording):
    site.callback(site.await_clean, "rbd")
    image = site.image("rbd")
    # The OSD starts again whatever happens, and before the image is removed.
    site.callback(site.restart, 1)
    # With a rate, fio would wait for each request, and only one would meet the stopped OSD.
    job = {"rw": "randwrite", "iodepth": 32, "verify": "crc32c", "bs": 512}

    def rows(query):
        with open_store(folder) as store:
            return store.rows(query)

    with (
        recording("all") as folder,
        cluster.spawn("client", site.job(image, **job)) as load,
    ):
        eventually(lambda: rows("FROM traces LIMIT 1"))
        # Stopping it first makes sure that it dies with requests, and records, inside it.
        site.signal(1, signal.SIGSTOP)
        eventually(lambda: rows("FROM stuck WHERE held_by = 'osd.1'"))
        site.signal(1, signal.SIGKILL)
        requests = fio.parse(load.wait(600)).requests

    states = rows("SELECT state, error, count(*) AS n FROM traces WHERE op <> 'flush' GROUP BY ALL")
    assert sum(row["n"] for row in states) == requests
    assert {(row["state"], row["error"]) for row in states} == {("complete", 0), ("incomplete", 0)}

    waited = rows(
        "SELECT DISTINCT stage, peer FROM spans WHERE critical_ns > 1e9"
        " AND trace_id IN (SELECT trace_id FROM annotations WHERE key = 'rados.resend_map')"
    )
    assert {"stage": "rados.attempt", "peer": "osd.1"} in waited
    assert {"stage": "osd.replica", "peer": "osd.1"} in rows(
        "SELECT DISTINCT stage, peer FROM spans JOIN annotations USING (trace_id, span_id)"
        " WHERE key = 'osd.abandoned' AND duration_ns > 1e9"
    )
    # No trace passes for complete while it lacks a replica that answered.
    assert not rows(
        """
        SELECT trace_id FROM spans trip JOIN traces USING (trace_id)
        ANTI JOIN annotations a USING (trace_id, span_id)
        ANTI JOIN (SELECT trace_id, parent_id AS span_id FROM spans WHERE stage = 'osd.replica_op')
            USING (trace_id, span_id)
        WHERE trip.stage = 'osd.replica' AND state = 'complete'
        """
    )
