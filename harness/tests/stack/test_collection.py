"""From LTTng's files to a store, live and offline."""

import json
import re
import shutil
from types import SimpleNamespace

import pytest

from blkkin import collector, replay
from blkkin.bench import fio
from blkkin.errors import BadInput
from blkkin.store import open_store
from load import SIZE, count, filled_export
from simulated import rows

REQUESTS = 200
JOB = {"rw": "randrw", "bs": "4k", "size": SIZE, "iodepth": 4, "number_ios": REQUESTS}


def complete(store):
    return count(store, "traces WHERE state = 'complete' AND op IN ('read', 'write')")


@pytest.fixture(scope="module")
def export(cluster, make_module_image):
    with filled_export(cluster, make_module_image()) as options:
        yield options


@pytest.fixture(scope="module")
def run(cluster, export, recording, tmp_path_factory):
    """One recording: the live store, and relayd's files."""
    ctf = tmp_path_factory.mktemp("ctf")
    with replay.captured(cluster, ctf), recording("all") as store:
        requests = fio.parse(fio.run(cluster, {**export, **JOB})).requests
    return SimpleNamespace(ctf=ctf, store=store, requests=requests)


def parse_babeltrace(line):
    fields, _, words = line.partition("{ format = ")[2].rpartition(", _words_length = ")
    pairs = re.findall(r'(\w+) = ("[^"]*"|\w+)', f"format = {fields}")
    batch = {key: value[1:-1] if value[0] == '"' else int(value, 0) for key, value in pairs}
    return {**batch, "words": [int(word, 16) for word in re.findall(r"= (0x\w+)", words)]}


def test_babeltrace_alone_reads_the_same_batches(cluster, run):
    def ordered(batches):
        return sorted(batches, key=lambda batch: (batch["stream"], batch["sequence"]))

    copy = cluster.run("client", ["mktemp", "-d"]).strip()
    try:
        cluster.send("client", run.ctf, copy)
        text = cluster.run("client", ["babeltrace2", copy], stock=True)
    finally:
        cluster.run("client", ["rm", "-r", copy])
    theirs = ordered(map(parse_babeltrace, text.splitlines()))
    assert {batch["host"] for batch in theirs} == set(cluster.nodes)
    assert sum(len(batch["words"]) for batch in theirs) > 20 * run.requests
    assert ordered(map(json.loads, collector.run(["dump", run.ctf]).splitlines())) == theirs


def test_live_and_offline_reading_give_the_same_store(run, tmp_path):
    rows("import", *run.ctf.iterdir(), "--out", tmp_path / "store")
    assert complete(run.store) == run.requests
    with open_store(run.store) as live, open_store(tmp_path / "store") as offline:
        for view in ("traces", "spans", "annotations", "links", "counters", "losses"):
            query = f"SELECT * FROM {view} ORDER BY ALL"
            assert offline.rows(query) == live.rows(query), view


def test_every_host_reports_its_facts(cluster, run):
    with open_store(run.store) as store:
        mtus = store.rows("SELECT host, value FROM host_facts WHERE key LIKE 'net.%.mtu'")
        limits = store.rows("SELECT 1 FROM host_facts WHERE key = 'process.osd.0.max_open_files'")
    assert {row["host"] for row in mtus if int(row["value"]) >= 1280} == set(cluster.nodes)
    assert len(limits) == 1


def test_plain_lttng_recordings_import_without_agents(cluster, export, tmp_path):
    start = """
        lttng create plain --output=/var/tmp/plain
        lttng enable-event --userspace blkkin:batch
        lttng start
        echo 'sample all' >/etc/blkkin/control
        sleep 1
    """
    stop = "echo 'sample off' >/etc/blkkin/control; sleep 1; lttng destroy plain"
    try:
        for node in cluster.nodes:
            cluster.run(node, ["systemctl", "stop", "blkkin-agent"])
            cluster.run(node, ["sh", "-ec", start])
        requests = fio.parse(fio.run(cluster, {**export, **JOB})).requests
        for node in cluster.nodes:
            cluster.run(node, ["sh", "-ec", stop])
            cluster.fetch(node, "/var/tmp/plain/", tmp_path / "ctf" / node)
    finally:
        for node in cluster.nodes:
            undo = f"{stop}; rm -rf /var/tmp/plain; systemctl start blkkin-agent"
            cluster.run(node, ["sh", "-c", undo.replace("sleep 1;", "")])
    rows("import", tmp_path / "ctf", "--out", tmp_path / "store")
    assert complete(tmp_path / "store") == requests


def test_a_damaged_recording_is_named_and_leaves_no_store(run, tmp_path):
    ctf = shutil.copytree(run.ctf, tmp_path / "ctf")
    victim = max(ctf.glob("node2/**/64-bit/blkkin_*"), key=lambda file: file.stat().st_size)
    victim.write_bytes(victim.read_bytes()[: victim.stat().st_size // 8192 * 4096 + 100])

    with pytest.raises(BadInput, match=rf"{victim}, at byte \d+: the data is cut short"):
        rows("import", ctf, "--out", tmp_path / "store")
    assert [path.name for path in tmp_path.iterdir()] == ["ctf"]

    (salvaged,) = rows("import", ctf, "--out", tmp_path / "store", "--skip-damaged")
    assert salvaged["damaged_packets"] == 1


def test_import_refuses_what_it_cannot_use(run, tmp_path):
    for folder, out, words in [
        (tmp_path / "absent", tmp_path / "store", "cannot read the folder"),
        (run.store, tmp_path / "store", "no CTF trace there holds a blkkin:batch event"),
        (run.ctf, run.store, "is not a new or empty folder"),
    ]:
        with pytest.raises(BadInput, match=words):
            rows("import", folder, "--out", out)
    assert (complete(run.store), list(tmp_path.iterdir())) == (run.requests, [])


def test_a_replay_stores_each_copy_of_each_request(run):
    recorded = count(run.store, "traces")
    figures = replay.measure([run.ctf], nodes=100, seconds=0)
    assert figures["nodes"] == 100
    assert figures["requests_stored"] == figures["requests_sent"] == 25 * recorded
