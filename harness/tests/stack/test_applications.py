"""The examples of docs/applications.md, and services under load, on the real cluster."""

import errno
import json
import secrets
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from blkkin import host
from blkkin.build import root
from blkkin.build.builder import PACKAGES
from blkkin.paths import PROJECT
from blkkin.store import open_store
from faults import eventually
from manual import blocks
from trees import render, tree

PROGRAMS = Path(__file__).parent / "programs"
FRONT, STORE, PREFORK = "18080", "18081", "18082"
CALLER = "00000000000000a1"
AT_ONCE = 200
CEPH_CALLS = ("rados.op", "rbd.io")
MALFORMED = [
    {"traceparent": "00-xyz"},
    {"traceparent": f"00-{'0' * 32}-{CALLER}-01"},
    {"traceparent": "\xff" * 4000, "tracestate": "\xe9"},
    {"b3": "1-"},
    {"X-B3-TraceId": "1234", "X-B3-SpanId": CALLER, "X-B3-Sampled": "0"},
]
HELLO = """
from blkkin_trace.wsgi import Middleware
def hello(environ, start_response):
    environ["wsgi.input"].read()
    start_response("500 Broken" if "broken" in environ["PATH_INFO"] else "200 OK", [])
    return [b""]
app = Middleware(hello, "prefork")
"""


@pytest.fixture(scope="module")
def folder(cluster):
    """On the client: the examples, compiled by the manual's commands, and the test programs."""
    path = f"/var/tmp/applications-{secrets.token_hex(4)}"
    [commands] = [block for block in blocks("applications.md", "sh") if "put.c" in block]
    root.prepare(["pkgconf"])
    with tempfile.TemporaryDirectory(dir=root.WORK) as scratch:
        for package in ("libblkkin", "blkkin-ceph"):
            host.run(["dpkg-deb", "--extract", PACKAGES / f"{package}.deb", scratch])
        host.run(["cp", "-r", PROJECT / "examples", scratch])
        enter = "mount --bind $0/opt /opt; cd $0/examples"
        root.run("sh", "-ec", f"{enter}; {commands}", root.inside(Path(scratch)))
        cluster.send("client", Path(scratch) / "examples", path)
    for name in ("interleaved.py", "http_requests.py"):
        cluster.send("client", PROGRAMS / name, f"{path}/")
    yield path
    cluster.run("client", ["rm", "-r", path])


def put(cluster, folder, port, requests):
    command = ["python3", f"{folder}/http_requests.py", port]
    return json.loads(cluster.run("client", command, input=json.dumps(requests)))


def await_port(cluster, port):
    eventually(lambda: cluster.run("client", ["ss", "-Hltn", f"sport = {port}"]))


def read_traces(recorded):
    """By id and in order, each with its `spans`, its `notes` and its `outline` down to librados."""
    with open_store(recorded) as store:
        rows = store.rows("FROM traces ORDER BY start_ns")
        traces = {row["trace_id"]: SimpleNamespace(**row, spans=[], notes=[]) for row in rows}
        for span in store.rows("FROM spans"):
            traces[span["trace_id"]].spans.append(span)
        for note in store.rows("FROM annotations"):
            traces[note["trace_id"]].notes.append((note["key"], note["value"]))
    for trace in traces.values():
        shown = [s for s in trace.spans if s["layer"] == "app" or s["stage"] in CEPH_CALLS]
        trace.outline = render(shown)
    return traces


def of_service(traces, name):
    """Without the lone roots of slow requests that were not sampled."""
    return [trace for trace in traces.values() if trace.volume == name and trace.weight]


def layers(trace):
    return {span["layer"] for span in trace.spans}


def objects(trace, prefix):
    return {span["object"] for span in trace.spans if (span["object"] or "").startswith(prefix)}


def in_manual(expected):
    assert expected in blocks("applications.md", "text")
    return expected


def test_c_and_cxx_programs_trace_their_own_work_and_librados(cluster, recording, folder):
    name = f"note-{secrets.token_hex(4)}"
    with recording("all") as recorded:
        cluster.run("client", [f"{folder}/put", "rbd", name, "a"])
        assert cluster.run("client", [f"{folder}/get", "rbd", name]) == "a\n"
        cluster.run("client", ["rados", "-p", "rbd", "rm", name])
        cluster.run("client", ["sh", "-c", '! "$0" rbd "$1"', f"{folder}/get", name])
    written, read, _ = traces = of_service(read_traces(recorded), "notes")
    assert [(trace.op, trace.state, trace.error) for trace in traces] == [
        ("write", "complete", 0),
        ("read", "complete", 0),
        ("read", "complete", errno.ENOENT),
    ]
    assert written.outline == in_manual("put @notes\n  checksum\n  rados.op\n  rados.op\n")
    assert ("sum", "00000061") in written.notes and "bluestore" in layers(written)
    assert read.outline == "get @notes\n  rados.op\n  print\n"
    assert ("log", "printed") in read.notes


@pytest.fixture(scope="module")
def served(cluster, recording, folder):
    """Requests through front.py and store.py, and their recording."""
    prefix = f"upload-{secrets.token_hex(4)}"
    ids = {kind: secrets.token_hex(16) for kind in ("w3c", "b3", "declined")}
    named = {
        "w3c": {"traceparent": f"00-{ids['w3c']}-{CALLER}-01"},
        "b3": {"X-B3-TraceId": ids["b3"], "X-B3-SpanId": CALLER, "X-B3-Sampled": "1"},
        "declined": {"traceparent": f"00-{ids['declined']}-{CALLER}-00"},
        **{f"malformed-{number}": headers for number, headers in enumerate(MALFORMED)},
    }
    many = {f"many-{number}": {} for number in range(AT_ONCE)}
    with recording("all") as recorded, ExitStack() as services:
        for script, port, last in (("store.py", STORE, "rbd"), ("front.py", FRONT, STORE)):
            command = ["python3", f"{folder}/{script}", port, last]
            services.enter_context(cluster.spawn("client", command))
            await_port(cluster, port)
        for requests in (named, many):
            paths = {f"/{prefix}-{name}": headers for name, headers in requests.items()}
            assert put(cluster, folder, FRONT, paths) == dict.fromkeys(paths, 201)
        # A process that is killed keeps its last 100 ms to itself.
        time.sleep(0.5)
    names = [f"{prefix}-{name}" for name in named | many]
    cluster.run("client", ["rados", "-p", "rbd", "rm", *names])
    traces = {}
    for trace in of_service(everything := read_traces(recorded), "front"):
        [name] = objects(trace, prefix)
        assert traces.setdefault(name.removeprefix(f"{prefix}-"), trace) is trace
    return SimpleNamespace(prefix=prefix, ids=ids, traces=traces, everything=everything)


TWO_SERVICES = tree("""
    app.server @front
      compress
      app.client
        app.server @store
          rados.op
    """)


def assert_whole_and_unmixed(served, name):
    trace, own = served.traces[name], f"{served.prefix}-{name}"
    assert (trace.state, trace.outline) == ("complete", TWO_SERVICES)
    assert "bluestore" in layers(trace)
    assert Counter(value for key, value in trace.notes if key in ("log", "http.path")) == {
        f"INFO front: received /{own}": 1,
        f"INFO store: stored {own}": 1,
        f"/{own}": 3,
    }


@pytest.mark.parametrize("kind", ["w3c", "b3"])
def test_two_services_and_rados_are_one_tree_in_zipkin(cluster, served, kind):
    assert served.traces[kind].trace_id == served.ids[kind]
    assert_whole_and_unmixed(served, kind)
    in_manual(TWO_SERVICES)

    curl = ["curl", "-fsS", "--retry", "60", "--retry-delay", "1", "--retry-all-errors"]
    url = f"{cluster.zipkin_url}/api/v2/trace/{served.ids[kind]}"
    spans = json.loads(cluster.run("client", [*curl, url]))
    by_id = {span["id"]: span for span in spans}
    assert len(by_id) == len(spans) and {span["traceId"] for span in spans} == {served.ids[kind]}
    [top] = [span for span in spans if span["parentId"] not in by_id]
    assert (top["parentId"], top["tags"]["http.status_code"]) == (CALLER, "201")

    line = [next(span for span in spans if span["tags"].get("layer") == "bluestore")]
    while line[0] is not top:
        line.insert(0, by_id[line[0]["parentId"]])
    assert [(span["localEndpoint"]["serviceName"], span.get("kind")) for span in line[:3]] == [
        ("front", "SERVER"),
        ("front", "CLIENT"),
        ("store", "SERVER"),
    ]
    for span, text in ((line[0], "front: received /"), (line[2], "store: stored ")):
        [logged] = [note for note in span["annotations"] if text in note["value"]]
        assert logged["value"] == f"INFO {text}{served.prefix}-{kind}"
        assert 0 <= logged["timestamp"] - span["timestamp"] <= span["duration"]


def test_a_request_that_its_caller_did_not_sample_is_traced_in_neither_service(served):
    assert "declined" not in served.traces
    assert served.ids["declined"] not in served.everything
    assert not of_service(served.everything, "store")


def test_malformed_headers_start_a_new_trace(served):
    for number in range(len(MALFORMED)):
        assert len(served.traces[f"malformed-{number}"].trace_id) == 16
        assert_whole_and_unmixed(served, f"malformed-{number}")


def test_200_concurrent_requests_do_not_mix(served):
    traces = [served.traces[f"many-{number}"] for number in range(AT_ONCE)]
    last_start = max(trace.start_ns for trace in traces)
    assert all(last_start < trace.start_ns + trace.duration_ns for trace in traces)
    for number in range(AT_ONCE):
        assert_whole_and_unmixed(served, f"many-{number}")


COUNTS = {"threads": 40, "tasks": 40, "green": 40, "forks": 4}


@pytest.fixture(scope="module")
def interleaved(cluster, recording, folder, make_module_image):
    image = make_module_image()
    with recording("all") as recorded:
        for mode, count in COUNTS.items():
            cluster.run("client", ["python3", f"{folder}/interleaved.py", mode, image, str(count)])
        sums = cluster.run("client", ["python3", f"{folder}/tasks.py", *image.split("/")])
    return SimpleNamespace(
        traces=read_traces(recorded), image=image.split("/")[1], sums=sums.split()
    )


@pytest.mark.parametrize("mode", COUNTS)
def test_rados_and_rbd_calls_join_their_own_request(interleaved, mode):
    traces = of_service(interleaved.traces, mode)
    assert {trace.state for trace in traces} == {"complete"}
    if mode == "forks":
        assert traces.pop(0).outline == "parent @forks\n"
    expected = f"request @{mode}\n  first\n    rados.op\n  rbd.io\n  second\n    rados.op\n"
    assert [trace.outline for trace in traces] == [expected] * (COUNTS[mode] // 2)
    for trace in traces:
        own = dict(trace.notes)["who"]
        assert objects(trace, interleaved.image) == {own}
        assert ("offset", str(int(own.rpartition("-")[2]) * 512)) in trace.notes


def test_the_asyncio_example(interleaved):
    traces = of_service(interleaved.traces, "scanner")
    assert len(traces) == len(interleaved.sums) == 8
    for trace in traces:
        assert trace.outline == "scan @scanner\n  rbd.io\n  checksum\n"
        assert ("offset", dict(trace.notes)["at"]) in trace.notes


@pytest.mark.full
def test_preforked_workers_trace_what_callers_sample_and_report_failures(
    cluster, recording, folder
):
    cluster.run("client", ["tee", f"{folder}/hello.py"], input=HELLO)
    ids = [secrets.token_hex(8) for _ in range(6)]
    requests = {f"/{trace_id}": {"b3": f"{trace_id}-{CALLER}-1"} for trace_id in ids}
    requests["/broken"] = {}
    server = ["gunicorn", "--preload", "--workers=2", "--user=nobody", f"--chdir={folder}"]
    server += [f"--bind=127.0.0.1:{PREFORK}", "hello:app"]
    cluster.run("client", ["chmod", "-R", "a+rX", folder])
    with recording("1/1000000000") as recorded, cluster.spawn("client", server):
        await_port(cluster, PREFORK)
        assert Counter(put(cluster, folder, PREFORK, requests).values()) == {200: 6, 500: 1}
        time.sleep(0.5)
    with open_store(recorded) as store:
        traces = store.rows("FROM traces WHERE service = 'prefork' AND state = 'complete'")
        assert set(ids) <= {row["trace_id"] for row in traces if row["weight"] == 1}
        assert [row["error"] for row in traces if row["error"]] == [errno.EIO]
