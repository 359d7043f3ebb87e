import json
import os
import shutil

import pytest

from blkkin.errors import BadInput, Failure
from blkkin.store import open_store
from blkkin.store.schema import TABLES
from stores import EPOCH_NS, Span, Trace, write_store


def write(**changes):
    work = Span("osd.work", 100, 700, host="node1", service="osd.0", annotations={"bytes": 7})
    return Trace(Span("qemu.request", 0, 900, [work]), **changes)


def test_views_show_ids_as_hexadecimal_and_values_as_text(tmp_path):
    write_store(tmp_path / "store", [write(key=-2), write(key=10)])
    with open_store(tmp_path) as store:
        assert store.execute(
            "SELECT trace_id, sum(critical_ns), any_value(path) FROM traces JOIN spans"
            " USING (trace_id) GROUP BY 1 ORDER BY 1"
        ).fetchall() == [("000000000000000a", 900, None), ("fffffffffffffffe", 900, None)]
        assert store.rows("SELECT DISTINCT key, value FROM annotations") == [
            {"key": "bytes", "value": "7"}
        ]
        trace = store.trace(" FFFFFFFFFFFFFFFE")
        assert [span["stage"] for span in trace["spans"]] == ["qemu.request", "osd.work"]
        with pytest.raises(BadInput, match="has no trace b"):
            store.trace("b")
        with pytest.raises(BadInput, match="not a trace id"):
            store.trace("' OR true")


def test_an_empty_store_has_every_view(tmp_path):
    with open_store(write_store(tmp_path)) as store:
        for view in [*TABLES, "stuck", "rounds"]:
            assert store.rows(f"FROM {view}") == []


def test_a_trace_belongs_to_the_round_in_which_it_started(tmp_path):
    label = {"path": "rbd", "workload": "it's", "round": 2, "mode": "live"}
    rounds = [label | {"start_ns": EPOCH_NS, "end_ns": EPOCH_NS + 5}]
    write_store(tmp_path, [write(), write(start_ns=EPOCH_NS + 5)], rounds=rounds)
    rows = open_store(tmp_path).rows(
        "SELECT path, workload, round, mode FROM traces ORDER BY start_ns"
    )
    assert rows == [label, dict.fromkeys(label)]


def test_stuck_names_the_innermost_open_span(tmp_path):
    replica = Span("osd.replica", 20, None, service="osd.0", peer="osd.2")
    root = Span("qemu.request", 0, None, [Span("qemu.submit", 0, 10), replica])
    store = open_store(write_store(tmp_path, [write(), Trace(root, state="in_flight")]))
    assert store.execute("SELECT stage, held_by FROM stuck").fetchall() == [
        ("osd.replica", "osd.2")
    ]


def test_an_open_store_survives_the_removal_of_its_files(tmp_path):
    store = open_store(write_store(tmp_path / "s", [write()]))
    shutil.rmtree(tmp_path / "s")
    assert store.rows("SELECT count(*) AS n FROM spans") == [{"n": 2}]
    assert len(store.trace("1")["spans"]) == 2


def test_the_connection_alone_keeps_the_files_open_and_no_longer(tmp_path):
    write_store(tmp_path, [write()])
    before = len(os.listdir("/dev/fd"))
    connection = open_store(tmp_path).connection
    assert connection.execute("SELECT count(*) FROM spans").fetchall() == [(2,)]
    del connection
    assert len(os.listdir("/dev/fd")) <= before


def test_what_is_not_a_whole_store_is_named(tmp_path):
    with pytest.raises(BadInput, match="does not exist"):
        open_store(tmp_path / "nothing")
    with pytest.raises(BadInput, match="neither a store nor a run folder"):
        open_store(tmp_path)
    write_store(tmp_path, [write()])
    file = next(tmp_path.glob("spans/*/*/*.parquet"))
    file.write_bytes(file.read_bytes()[:50])
    with pytest.raises(Failure, match="is damaged"):
        open_store(tmp_path)
    file.unlink()
    with pytest.raises(Failure, match="lacks its file"):
        open_store(tmp_path)
    (tmp_path / "store.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(BadInput, match="store format 2"):
        open_store(tmp_path)


def test_an_id_from_outside_has_32_digits_in_every_view(tmp_path):
    outside = "ffffffffffffffff000000000000000a"
    waiter = Trace(Span("qemu.request", 0, 900, links=[(10, 1)]), key=11)
    write_store(tmp_path, [write(key=10), waiter], wide_ids=[{"trace_key": 10, "high": -1}])
    store = open_store(tmp_path)
    ids = store.execute("SELECT trace_id FROM traces ORDER BY trace_key").fetchall()
    assert ids == [(outside,), ("000000000000000b",)]
    assert store.rows("SELECT to_trace_id FROM links") == [{"to_trace_id": outside}]
    rows = [row for rows in store.trace(outside).values() for row in rows]
    assert [row["trace_id"] for row in rows] == [outside] * 4


def test_a_process_that_froze_before_it_read_a_reply_holds_the_request(tmp_path):
    def trip(peer, *replies):
        sent = Span("msgr.frame", 10, 5)
        return Span("osd.replica", 10, None, [sent, *replies], service="osd.1", peer=peer)

    trips = [trip("osd.0", Span("msgr.frame", 50, 5, service="osd.0")), trip("osd.2")]
    write_store(tmp_path, [Trace(Span("rbd.io", 0, None, trips), state="in_flight")])
    with open_store(tmp_path) as store:
        held = store.execute("SELECT held_by, peer FROM stuck ORDER BY span_id").fetchall()
    assert held == [("osd.1", None), ("osd.2", "osd.2")]
