"""Every path through librbd gives one whole trace for each request."""

import json
import secrets
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from blkkin.bench import fio
from blkkin.store import open_store
from client_traces import client_traces, loose_spans, provokable, stages_of

PROGRAM = Path(__file__).with_name("programs") / "rbd_paths.py"
DEPTHS = (1, 32)

PLAIN = {"rbd.io", "rbd.object", "rados.op", "rados.attempt", "rados.callback_wait"}
MERGING = {"rbd.scheduler_delay", "rbd.merged_write", "rbd.merged_wait"}
CACHE = {"rbd.cache_read", "rbd.cache_write", "rbd.cache_flush"}
# The stages that a path shows at any depth, and those that it adds at depth 32.
PATHS = {
    "plain": ({"rbd.queue", "rbd.callback_wait", "rbd.flush_wait", *PLAIN}, MERGING),
    "inline": (PLAIN, set()),
    "unscheduled": (PLAIN, set()),
    "writearound": (
        {"rbd.write_behind", "rbd.thread_wait", *PLAIN},
        {"rbd.cache_overlap_wait", "rbd.cache_full_wait", "rbd.cache_flush"},
    ),
    "writeback": (CACHE, set()),
    "writethrough": (CACHE | PLAIN, set()),
    "striping": (PLAIN, set()),
    "objectmap": ({"rbd.lock_wait", "rbd.object_map_update", *PLAIN}, set()),
    "journaling": ({"rbd.lock_wait", "rbd.journal_wait", *PLAIN}, set()),
    "qos": ({"rbd.qos_wait", *PLAIN}, set()),
    "budget": (PLAIN, {"rados.budget_wait"}),
    "clone": ({"rbd.parent_read", "rbd.copyup", *PLAIN}, {"rbd.copyup_wait"}),
    "mappedclone": ({"rbd.copyup", "rbd.object_map_update", *PLAIN}, set()),
    "copyonread": ({"rbd.parent_read", "rbd.copyup", *PLAIN}, set()),
    "encryption": ({"rbd.encrypt", "rbd.decrypt", *PLAIN}, set()),
    "snapshots": ({"rbd.refresh_wait", "rbd.write_block_wait", *PLAIN}, set()),
    "synchronous": (PLAIN, set()),
}


@pytest.fixture(scope="module")
def paths(cluster, recording):
    prefix = f"test-{secrets.token_hex(4)}"
    with recording("all") as folder:
        output = cluster.run(
            "client", ["python3", "-", prefix], input=PROGRAM.read_text(), timeout=900
        )
    with open_store(folder) as store:
        yield SimpleNamespace(
            store=store,
            requests=json.loads(output),
            volume=lambda path, depth: f"rbd/{prefix}-{path}-{depth}",
        )


def spans_of(paths, path, depth, columns, condition):
    return paths.store.rows(
        f"SELECT {columns} FROM spans s JOIN traces t USING (trace_id)"
        f" WHERE t.volume = ? AND {condition}",
        [paths.volume(path, depth)],
    )


@pytest.mark.parametrize("depth", DEPTHS)
@pytest.mark.parametrize("path", PATHS)
def test_each_request_is_one_whole_trace(paths, path, depth):
    volume = paths.volume(path, depth)
    traces = paths.store.rows("SELECT op, state, error FROM traces WHERE volume = ?", [volume])
    assert Counter(trace["op"] for trace in traces) == paths.requests[volume]
    assert {(trace["state"], trace["error"]) for trace in traces} == {("complete", 0)}
    assert loose_spans(paths.store, volume) == []
    always, deep = PATHS[path]
    assert (always | deep if depth > 1 else always) <= stages_of(paths.store, volume)


def test_the_paths_cover_every_stage():
    assert provokable("librbd") <= {stage for sets in PATHS.values() for s in sets for stage in s}


def test_volumes_have_their_names_and_only_the_applications_requests(paths):
    made = {volume: sum(counts.values()) for volume, counts in paths.requests.items()}
    assert Counter(trace["volume"] for trace in client_traces(paths.store)) == made


def test_waits_that_cannot_happen_are_not_recorded(paths):
    assert "rbd.queue" not in stages_of(paths.store, paths.volume("inline", 32))
    assert not MERGING & stages_of(paths.store, paths.volume("unscheduled", 32))
    assert "rbd.merged_wait" not in stages_of(paths.store, paths.volume("plain", 1))


@pytest.mark.parametrize(
    ("path", "waiting", "carrying"),
    [("plain", "rbd.merged_wait", "rbd.merged_write"), ("clone", "rbd.copyup_wait", "rbd.copyup")],
)
def test_shared_work_is_linked(paths, path, waiting, carrying):
    waits = spans_of(paths, path, 32, "trace_id, span_id", f"stage = '{waiting}'")
    targets = paths.store.rows(
        "SELECT l.trace_id, l.span_id, s.stage FROM links l"
        " JOIN spans s ON (s.trace_id, s.span_id) = (l.to_trace_id, l.to_span_id)"
        " WHERE s.trace_id IN (SELECT trace_id FROM spans WHERE layer = 'bluestore')"
    )
    assert waits
    assert [wait for wait in waits if {**wait, "stage": carrying} not in targets] == []


def test_a_striped_write_reaches_four_objects(paths):
    condition = "op = 'write' AND stage = 'rados.op' GROUP BY trace_id"
    objects = spans_of(paths, "striping", 1, "count(DISTINCT object) AS n", condition)
    assert {row["n"] for row in objects} == {4}


@pytest.mark.parametrize(("path", "op"), [("writearound", "write"), ("copyonread", "read")])
def test_osd_writes_that_nobody_waits_for_are_off_the_critical_path(paths, path, op):
    # A read has one primary, so its replication belongs to the copy.
    condition = f"op = '{op}' AND stage = 'osd.replicate'"
    assert {row["critical_ns"] for row in spans_of(paths, path, 1, "critical_ns", condition)} == {0}


def run_fio(cluster, image, depth, requests):
    pool, name = image.split("/")
    job = {"ioengine": "rbd", "pool": pool, "rbdname": name, "rw": "randrw", "bs": "4k"}
    return fio.parse(fio.run(cluster, {**job, "iodepth": depth, "number_ios": requests})).requests


def test_fio_on_librbd_starts_its_own_traces(cluster, recording, make_image):
    images = {depth: make_image() for depth in DEPTHS}
    with recording("all") as folder:
        made = {image: run_fio(cluster, image, depth, 200) for depth, image in images.items()}
    with open_store(folder) as store:
        for image, requests in made.items():
            traces = store.rows(
                "SELECT op FROM traces WHERE volume = ? AND op <> 'flush'"
                " AND state = 'complete' AND service = 'fio' AND byte_count = 4096",
                [image],
            )
            assert len(traces) == requests
            assert loose_spans(store, image) == []


def test_requests_that_are_not_sampled_record_nothing(cluster, recording, make_image):
    image = make_image()
    with recording("1/16", keep_slower_than="600s") as folder:
        made = run_fio(cluster, image, 32, 640)
    with open_store(folder) as store:
        traces = client_traces(store)
    assert {(row["volume"], row["state"], row["weight"]) for row in traces} == {
        (image, "complete", 16)
    }
    assert made / 32 < len(traces) < made / 8
