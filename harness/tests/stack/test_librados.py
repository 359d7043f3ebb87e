"""A program's own spans as parents in librados and librbd, and ops that cannot be sent."""

import errno
import json
import secrets
import tempfile
from collections import Counter
from contextlib import contextmanager
from operator import itemgetter
from pathlib import Path
from types import SimpleNamespace

import pytest

from blkkin import host
from blkkin.build import root
from blkkin.build.builder import PACKAGES
from blkkin.store import open_store
from client_traces import SLACK_NS, client_traces, loose_spans, provokable, stages_of
from faults import eventually
from osd_site import SURE, Site

SOURCE = "/project/harness/tests/stack/programs/ceph_client.cc"

# The volume by which the program names each kind of call: how many, and the root's child.
CALLS = {
    **dict.fromkeys(["c-write", "c-read", "c-operate", "c-missing"], (1, "rados.op")),
    **dict.fromkeys(["cxx-write", "cxx-aio", "cxx-argument", "cxx-remove"], (1, "rados.op")),
    "c-aio": (32, "rados.op"),
    "rbd-thread": (1, "rbd.io"),
    "rbd-completion": (1, "rbd.io"),
}


@pytest.fixture(scope="module")
def program(cluster):
    """Built against the packages' own headers and libraries."""
    root.prepare()
    path = f"/var/tmp/ceph_client-{secrets.token_hex(4)}"
    with tempfile.TemporaryDirectory(dir=root.WORK) as scratch:
        for package in PACKAGES.glob("*.deb"):
            if package.stem in ("libblkkin", "blkkin-ceph"):
                host.run(["dpkg-deb", "--extract", package, scratch])
        inside = root.inside(Path(scratch))
        flags = []
        for prefix in ("/opt/blkkin/ceph", "/opt/blkkin"):
            flags += [f"-I{inside}{prefix}/include", f"-L{inside}{prefix}/lib"]
            flags += [f"-Wl,-rpath-link={inside}{prefix}/lib,-rpath={prefix}/lib"]
        libraries = ("-lrbd", "-lrados", "-lblkkin")
        root.run("g++", "-Wall", "-Werror", *flags, SOURCE, "-o", f"{inside}/program", *libraries)
        cluster.send("client", Path(scratch) / "program", path)
    yield path
    cluster.run("client", ["rm", path])


@pytest.fixture(scope="module")
def calls(cluster, recording, program, make_module_image):
    image = make_module_image()
    with recording("all") as folder:
        cluster.run("client", [program, "calls", *image.split("/")])
    with open_store(folder) as store:
        yield SimpleNamespace(store=store, image=image)


def spans(store, volume, stage):
    query = "SELECT s.* FROM spans s JOIN traces USING (trace_id) WHERE volume = ? AND stage = ?"
    return store.rows(f"{query} ORDER BY s.start_ns", [volume, stage])


def annotations(store, volume):
    query = "SELECT key, number FROM annotations JOIN traces USING (trace_id) WHERE volume = ?"
    return {(row["key"], row["number"]) for row in store.rows(query, [volume])}


def states(store, volume):
    return [row["state"] for row in store.rows("FROM traces WHERE volume = ?", [volume])]


@pytest.mark.parametrize("call", CALLS)
def test_a_call_joins_its_callers_trace(calls, call):
    count, child = CALLS[call]
    assert states(calls.store, call) == ["complete"] * count
    assert [span["parent_id"] for span in spans(calls.store, call, child)] == [1] * count
    assert loose_spans(calls.store, call) == []
    answered = {span["service"] for span in spans(calls.store, call, "osd.op")}
    assert answered == {span["peer"] for span in spans(calls.store, call, "rados.attempt")}


def test_an_op_names_its_object_placement_group_and_osd(cluster, calls):
    pool, name = calls.image.split("/")
    place = json.loads(cluster.run("client", ["ceph", "osd", "map", pool, name, "--format=json"]))
    [attempt] = spans(calls.store, "c-write", "rados.attempt")
    assert attempt["object"] == name
    assert attempt["pg"] == place["pgid"]
    assert attempt["peer"] == f"osd.{place['acting_primary']}"


def test_a_failed_op_records_its_error(calls):
    assert ("error", errno.ENOENT) in annotations(calls.store, "c-missing")


def test_other_calls_leave_only_the_traces_that_librbd_starts(calls):
    others = [trace for trace in client_traces(calls.store) if trace["volume"] not in CALLS]
    assert Counter(map(itemgetter("volume", "op", "error", "state"), others)) == {
        (calls.image, "write_same", 0, "complete"): 1,
        (calls.image, "compare_and_write", 0, "complete"): 1,
        (calls.image, "compare_and_write", errno.EILSEQ, "complete"): 1,
        (f"{calls.image}@snap", "read", 0, "complete"): 1,
        (f"{calls.image}@snap", "write", errno.EROFS, "complete"): 1,
    }


@pytest.fixture(scope="module")
def held(cluster, recording, program):
    """One write for each reason to hold an op, on a volume named after the stage."""

    def stuck_in(stage):
        with open_store(folder) as store:
            return store.rows("FROM stuck WHERE volume = $1 AND stage = $1", [stage])

    def write(volume):
        answers = writer.output().count("\n")
        writer.write(f"{volume}\n")
        return lambda: eventually(lambda: writer.output().count("\n") > answers)

    @contextmanager
    def released_after_showing(stage):
        finish = write(stage)
        eventually(lambda: stuck_in(stage))
        yield
        finish()

    with Site(cluster) as site, recording("all") as folder:
        pool = site.pool(groups=1)
        writer = site.enter_context(cluster.spawn("client", [program, "write", pool]))
        eventually(writer.output)
        write("healthy")()

        site.flag("pause")
        with released_after_showing("rados.paused"):
            site.ceph("osd unset pause")

        # With three hosts, the placement group cannot become active.
        site.ceph(f"osd pool set {pool} size 4")
        site.ceph(f"osd pool set {pool} min_size 4")
        with released_after_showing("rados.backoff"):
            site.ceph(f"osd pool set {pool} min_size 2")

        site.ceph(f"osd pool rm {pool} {pool} {SURE}")
        write("rados.no_osd")()
        results = writer.wait().split()[1:]
    assert results == ["0", "0", "0", str(-errno.ENOENT)]
    with open_store(folder) as store:
        yield store


@pytest.mark.parametrize("stage", ["rados.paused", "rados.backoff", "rados.no_osd"])
def test_a_held_op_shows_why(held, stage):
    assert states(held, stage) == ["complete"]
    assert spans(held, stage, stage)
    assert loose_spans(held, stage) == []


def test_an_op_that_is_sent_again_has_an_attempt_for_each_time(held):
    assert len(spans(held, "healthy", "rados.attempt")) == 1
    *refused, answered = spans(held, "rados.backoff", "rados.attempt")
    longest = max(spans(held, "rados.backoff", "rados.backoff"), key=itemgetter("critical_ns"))
    assert refused
    assert longest["start_ns"] + longest["duration_ns"] <= answered["start_ns"] + SLACK_NS


def test_every_stage_occurs(held):
    seen = set().union(*(stages_of(held, stage) for stage in provokable("librados")))
    # These two occur in test_librbd.py.
    assert provokable("librados") - seen == {"rados.budget_wait", "rados.callback_wait"}


def test_ops_are_sent_again_when_the_connection_breaks(cluster, recording, make_image):
    image = make_image()
    faulty = "--ms_inject_socket_failures=100"
    job = {"rw": "randwrite", "size": "1M", "iodepth": 4, "verify": "crc32c"}
    with recording("all") as folder:
        Site(cluster).fio(image.split("/")[1], client=faulty, **job)
    with open_store(folder) as store:
        traces = store.rows("FROM traces WHERE volume = ? AND op <> 'flush'", [image])
        assert Counter(trace["op"] for trace in traces) == {"write": 256, "read": 256}
        marks = store.rows("FROM annotations WHERE key = 'rados.resend_reset'")
        resent = {mark["trace_id"] for mark in marks}
        assert resent
        # A message that is lost with its socket looks like the lost records of its receiver.
        assert {trace["trace_id"] for trace in traces if trace["state"] != "complete"} <= resent
        assert len(spans(store, image, "rados.attempt")) > len(spans(store, image, "rados.op"))
        assert loose_spans(store, image) == []
