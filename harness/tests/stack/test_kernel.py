"""Kernel tracing on the real cluster. kernel/test/ has the tests that need no cluster."""

import re
import shlex
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

import load
from blkkin.bench import fio
from blkkin.build import root
from blkkin.cluster.ssh import on_each
from blkkin.paths import PROJECT
from command import BLKKIN, blkkin, environment
from loop_osd import on_loop_device
from simulated import rows

WRITES = {"rw": "randwrite", "bs": "4k", "iodepth": 8}
KERNEL_SPANS = """
    WITH note AS (
        SELECT trace_key, span_id, map(list(key), list(value)) AS notes FROM annotations
        WHERE key LIKE 'kernel.%' GROUP BY ALL)
    SELECT span.*, parent.stage AS parent, parent.service AS parent_service,
           grandparent.stage AS grandparent,
           greatest(parent.start_ns - span.start_ns,
                    span.start_ns + span.duration_ns - parent.start_ns - parent.duration_ns)
               AS outside_ns,
           notes['kernel.call'] AS call, notes['kernel.device'] AS device,
           notes['kernel.operation'] AS operation
    FROM spans span LEFT JOIN note USING (trace_key, span_id)
    JOIN spans parent ON (parent.trace_key, parent.span_id) = (span.trace_key, span.parent_id)
    LEFT JOIN spans grandparent
      ON (grandparent.trace_key, grandparent.span_id) = (parent.trace_key, parent.parent_id)
    WHERE span.layer = 'kernel'
"""


def examples(language):
    manual = (PROJECT / "docs/kernel.md").read_text()
    return re.findall(rf"```{language}\n(.*?)```", manual, re.DOTALL)


def kernel_spans(store, select, where="true"):
    found = load.query(store, f"SELECT {select} FROM ({KERNEL_SPANS}) WHERE {where} GROUP BY ALL")
    return {tuple(row.values()) for row in found}


def is_attached(cluster, node):
    return cluster.run(node, ["sh", "-c", "pgrep -x blkkin-kernel || true"]) != ""


@contextmanager
def service_with(cluster, settings):
    folder = "/run/systemd/system/blkkin-kernel.service.d"
    write = 'mkdir "$0" && cat >"$0/test.conf" && systemctl daemon-reload'
    undo = 'rm -rf "$0" && systemctl daemon-reload'
    nodes = [cluster.node(name) for name in cluster.nodes]
    try:
        on_each(nodes, lambda n: n.run(["sh", "-c", write, folder], input=f"[Service]\n{settings}"))
        yield
    finally:
        on_each(nodes, lambda node: node.run(["sh", "-c", undo, folder]))


@pytest.fixture(scope="module")
def export(cluster, make_module_image):
    with load.filled_export(cluster, make_module_image()) as options:
        yield options


@pytest.fixture(scope="module")
def example_run(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    script = f'blkkin() {{ {shlex.join(BLKKIN)} "$@"; }}\n{examples("sh")[0]}'
    try:
        printed = subprocess.check_output(["sh", "-ec", script], cwd=folder, env=environment())
    finally:
        cluster.stop_tracing()
    assert b"kernel.runnable" in printed
    return folder / "run"


def test_each_commit_shows_its_sync_call_on_its_own_osd(example_run):
    assert load.count(example_run, "traces WHERE op = 'write' AND state = 'complete'") == 200
    assert load.count(example_run, "losses") == 0
    synced = kernel_spans(
        example_run,
        "host, service, count(DISTINCT trace_key)",
        "parent = 'bluestore.kv_sync' AND call = 'fdatasync'",
    )
    assert synced == {(f"node{osd + 1}", f"osd.{osd}", 200) for osd in range(3)}


def test_kernel_spans_lie_within_their_parents(example_run):
    astray = "outside_ns > 0 OR service <> parent_service"
    assert kernel_spans(example_run, "stage, parent, max(outside_ns)", astray) == set()


def test_the_manuals_queries_run(example_run):
    calls, waits, unwatched = (rows("sql", example_run, query) for query in examples("sql"))
    assert ("bluestore.data_write", "io_submit") in {(row["stage"], row["call"]) for row in calls}
    assert {"osd.0", "osd.1", "osd.2"} & {row["service"] for row in waits}
    assert unwatched == [{"traces": 0}]


def test_stopping_detaches(cluster, example_run):
    assert not any(is_attached(cluster, node) for node in cluster.nodes)


def test_the_manuals_program_gets_its_calls(cluster, recording):
    root.prepare()
    with tempfile.TemporaryDirectory(dir=root.WORK) as scratch:
        (Path(scratch) / "save.c").write_text(examples("c")[0])
        flags = "-Wall -Werror $(pkg-config --cflags --libs blkkin) -Wl,-rpath=/opt/blkkin/lib"
        root.run("sh", "-ec", f"cd {root.inside(Path(scratch))}; gcc save.c {flags} -o save")
        cluster.send("client", Path(scratch) / "save", "/var/tmp/save")
    with recording(kernel=True) as store:
        cluster.run("client", ["sh", "-c", '"$0" && rm "$0"', "/var/tmp/save"])
    calls = kernel_spans(store, "start_ns, call", "parent = 'app.request' AND call IS NOT NULL")
    assert [call for _, call in sorted(calls)] == ["openat", "write", "fsync", "close"]


def test_qemus_coroutines_keep_their_own_calls(cluster, recording, export):
    """All requests share one thread. Each sends one reply, and none polls."""
    with recording(kernel=True) as store:
        fio.run(cluster, export | WRITES | {"number_ios": 300})
    per_request = kernel_spans(
        store, "trace_key, count(*)", "parent = 'qemu.nbd_send' AND call = 'sendmsg'"
    )
    assert len(per_request) == load.count(store, "traces") >= 300
    assert {count for _, count in per_request} == {1}
    assert kernel_spans(store, "parent, call", "service = 'qemu' AND call LIKE '%poll%'") == set()


def test_requests_sampled_in_bursts_get_their_calls_on_every_osd(cluster, recording, export):
    with recording("1/100", kernel=True) as store:
        fio.run(cluster, export | WRITES | {"time_based": 1, "runtime": 4})
    watched = load.query(
        store,
        """SELECT trace_key FROM traces WHERE op = 'write' AND weight = 100 AND trace_key NOT IN
           (SELECT trace_key FROM annotations WHERE key = 'kernel.unwatched')""",
    )
    synced = kernel_spans(
        store,
        "trace_key, count(DISTINCT service)",
        "parent = 'bluestore.kv_sync' AND call = 'fdatasync'",
    )
    assert len(watched) > load.count(store, "traces WHERE weight = 100") / 2
    assert {(row["trace_key"], 3) for row in watched} <= synced


def test_without_ebpf_the_rest_goes_on(cluster, export, tmp_path):
    with service_with(cluster, "AmbientCapabilities="):
        try:
            said = blkkin("trace", "start", "--sample=all", "--kernel", "--out", tmp_path, status=1)
            fio.run(cluster, export | WRITES | {"number_ios": 20})
        finally:
            cluster.stop_tracing()
    assert "node3: eBPF is not available: loading it is not permitted" in said.stderr
    assert load.count(tmp_path, "traces WHERE state = 'complete'") >= 20
    assert kernel_spans(tmp_path, "host") == set()


@pytest.mark.full
def test_dropped_events_are_counted(cluster, recording, export):
    small = "ExecStart=\nExecStart=/opt/blkkin/bin/blkkin-kernel --ring-kib=4"
    with service_with(cluster, small), recording(kernel=True) as store:
        fio.run(cluster, export | WRITES | {"number_ios": 500})
    lost = load.query(store, "SELECT service, records FROM losses WHERE cause = 'buffer_full'")
    assert {row["service"] for row in lost if row["records"] > 500} >= {"osd.0", "osd.1", "osd.2"}
    assert load.count(store, "traces WHERE state = 'incomplete'") > 0


@pytest.mark.full
def test_a_write_shows_its_block_request_and_its_sync(cluster, recording, export):
    with on_loop_device(cluster, 2) as disk, recording(kernel=True) as store:
        fio.run(cluster, export | WRITES | {"bs": "64k", "number_ios": 50})
    requests = kernel_spans(
        store,
        "service, device, operation, count(DISTINCT trace_key),"
        " CASE parent WHEN 'kernel.syscall' THEN grandparent ELSE parent END",
        "stage = 'kernel.block_device'",
    )
    assert ("osd.2", disk.name, "write", 50, "bluestore.data_write") in requests
    assert ("osd.2", disk.name, "flush", 50, "bluestore.kv_sync") in requests
    assert {request[:2] for request in requests} == {("osd.2", disk.name)}
