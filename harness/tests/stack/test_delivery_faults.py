"""The pipeline's parts fail one by one while fio runs and every request is traced."""

import json
import subprocess
import time
from contextlib import contextmanager

import pytest

from blkkin.paths import PROJECT
from faults import eventually, partition, wait_until_clean
from load import count, filled_export, query, running

full = pytest.mark.full

# Far above a write on a loaded machine, and below the partition and LTTng's own time limits.
STALL_NS = 10e9

# Dies between reserving room for an event and committing it, as a killed process may.
STALL_BUFFERS = """
import ctypes, os, sys, time
os.sched_setaffinity(0, {int(sys.argv[1])})
class Backend(ctypes.Structure):
    _fields_ = [("enabled", ctypes.CFUNCTYPE(ctypes.c_bool)),
                ("emit", ctypes.CFUNCTYPE(None, ctypes.c_void_p))]
backend = Backend.in_dll(ctypes.CDLL("/opt/blkkin/lib/blkkin/lttng.so"), "blkkin_backend")
while not backend.enabled():
    time.sleep(0.1)
batch = (ctypes.c_uint64 * 18)()
batch[16] = batch[17] = 8  # Eight words, at an address that is not mapped.
backend.emit(batch)
"""


class Load:
    def __init__(self, cluster, store):
        self.cluster = cluster
        self.store = store
        self.requests = None

    def agent(self, node):
        return next(a for a in self.cluster.collector("status")["agents"] if a["name"] == node)

    def await_tracing(self):
        """Until requests that start from now on are stored whole."""
        recent = f"traces WHERE state = 'complete' AND start_ns > {time.time_ns()}"
        eventually(lambda: count(self.store, recent) >= 20)

    def writes(self, condition="true"):
        return count(self.store, f"traces WHERE op = 'write' AND {condition}")

    def missing_batches(self):
        """The services that the store knows to have lost some."""
        losses = query(self.store, "FROM losses WHERE cause = 'missing_batches'")
        return {row["service"] for row in losses}

    def assert_each_request_stored_once(self):
        assert self.writes("state = 'complete'") == self.writes() == self.requests
        assert (
            count(self.store, "(SELECT DISTINCT trace_id FROM traces WHERE op = 'write')")
            == self.requests
        )
        assert count(self.store, "losses") == 0
        self.assert_no_partial_trace_is_complete()

    def assert_no_partial_trace_is_complete(self):
        whole = """
            SELECT trace_key FROM spans GROUP BY trace_key
            HAVING count(*) = count(duration_ns)
               AND count(DISTINCT service) FILTER (layer = 'bluestore') = 3
               AND count(*) FILTER (stage = 'msgr.network') = 6
        """
        assert self.writes(f"state = 'complete' AND trace_key NOT IN ({whole})") == 0


@pytest.fixture(scope="module")
def export(cluster, make_module_image):
    with filled_export(cluster, make_module_image()) as options:
        yield options


@pytest.fixture
def loaded(cluster, export, recording):
    """Tracing works before the block and after it, and no request fails or stalls."""

    @contextmanager
    def run():
        with recording("all") as store, running(cluster, export) as fio:
            load = Load(cluster, store)
            load.await_tracing()
            yield load
            load.await_tracing()
        assert max(fio.result.histogram) < STALL_NS
        load.requests = fio.result.requests

    return run


def kill(cluster, node, unit):
    """Returns once systemd has started it again."""

    def pid():
        return int(cluster.run(node, ["systemctl", "show", "--value", "--property=MainPID", unit]))

    victim = pid()
    assert victim > 1
    cluster.run(node, ["kill", "-KILL", victim])
    eventually(lambda: pid() not in (0, victim))


@contextmanager
def small_disk(cluster, node, folder):
    """Gives a function that fills the disk for a block."""
    units = "systemctl restart blkkin-relayd blkkin-agent"
    mount = f'mount -t tmpfs -o "size=32M,uid=$(id -u blkkin),gid=$(id -g blkkin)" tmpfs {folder}'

    @contextmanager
    def filled():
        cluster.run(node, ["sh", "-c", f"! cat /dev/zero >{folder}/.filler"])
        yield
        cluster.run(node, ["rm", f"{folder}/.filler"])

    cluster.run(node, ["sh", "-c", mount])
    try:
        cluster.run(node, ["sh", "-c", units])
        yield filled
    finally:
        cluster.run(node, ["sh", "-c", f"umount --lazy {folder}; {units}"])


def test_killed_collector_and_killed_or_restarted_agents_lose_nothing(cluster, loaded):
    with loaded() as load:
        kill(cluster, cluster.group("collector")[0].name, "blkkin-collector")
        load.await_tracing()
        kill(cluster, "node2", "blkkin-agent")
        kill(cluster, "client", "blkkin-agent")
        cluster.run("node3", ["systemctl", "restart", "blkkin-agent"])
    load.assert_each_request_stored_once()


@full
def test_a_minute_long_partition_loses_nothing(cluster, loaded):
    def segments():
        return cluster.run("node2", ["ls", "/var/lib/blkkin/agent/spool"]).split()

    with loaded() as load, partition(cluster, "node2", port=7390):
        time.sleep(30)
        kill(cluster, "node2", "blkkin-agent")
        time.sleep(30)
        assert len(segments()) >= 3
    load.assert_each_request_stored_once()
    eventually(lambda: not segments())


@full
def test_a_full_spool_disk_loses_nothing_that_relayd_still_holds(cluster, loaded):
    journal = ["journalctl", "--unit=blkkin-agent", f"--since=@{time.time():.0f}", "--output=cat"]
    with (
        small_disk(cluster, "node2", "/var/lib/blkkin/agent/spool") as filled,
        loaded() as load,
        filled(),
        partition(cluster, "node2", port=7390),
    ):
        eventually(lambda: "No space left" in cluster.run("node2", journal))
    load.assert_each_request_stored_once()


def assert_gap_is_shown(load):
    """Requests went on during the fault, and each is in the store as what it is."""
    assert load.writes("state = 'complete'") < load.writes() == load.requests
    assert load.writes("state = 'cut'") == 0
    assert load.missing_batches() == {"osd.1"}
    load.assert_no_partial_trace_is_complete()


@pytest.mark.parametrize("unit", ["blkkin-relayd", pytest.param("lttng-sessiond", marks=full)])
def test_tracing_resumes_after_an_lttng_daemon_is_killed(cluster, loaded, unit):
    with loaded() as load:
        restarts = load.agent("node2")["session_restarts"]
        kill(cluster, "node2", unit)
    assert load.agent("node2")["session_restarts"] > restarts
    assert_gap_is_shown(load)


@full
def test_requests_whose_roots_were_lost_show_as_incomplete(cluster, loaded):
    with loaded() as load:
        kill(cluster, "client", "blkkin-relayd")
    assert load.writes("state = 'complete'") < load.requests
    assert count(load.store, "traces WHERE state <> 'complete'") > 0
    assert (
        query(load.store, "SELECT service FROM counters LIMIT 1")[0]["service"]
        in load.missing_batches()
    )
    counted = query(load.store, "SELECT max(requests) AS n FROM counters WHERE op = 'write'")
    assert counted == [{"n": load.requests}]
    load.assert_no_partial_trace_is_complete()


@full
def test_tracing_resumes_after_relayds_disk_was_full(cluster, loaded):
    with small_disk(cluster, "node2", "/var/lib/blkkin/relay") as filled:
        with loaded() as load, filled():
            time.sleep(5)
        assert_gap_is_shown(load)


@full
def test_tracing_resumes_after_a_dying_process_stalls_the_buffers(cluster, loaded):
    cpus = "import os; print(list(os.sched_getaffinity(0)))"
    die = 'ulimit -c 0; setpriv --reuid=ceph --regid=ceph --clear-groups python3 -c "$@"; echo $?'
    with loaded() as load:
        restarts = load.agent("node2")["session_restarts"]
        for cpu in json.loads(cluster.run("node2", ["python3", "-c", cpus]))[:2]:
            assert cluster.run("node2", ["sh", "-c", die, "sh", STALL_BUFFERS, cpu]) == "139\n"
        eventually(lambda: load.agent("node2")["session_restarts"] > restarts)
    assert_gap_is_shown(load)


@full
def test_an_agent_without_the_clusters_credentials_is_refused(cluster):
    """It trusts the collector, and has a certificate from an authority of its own."""
    script = """
        cd "$(mktemp -d)"; trap 'kill $!; rm -r "$PWD"' EXIT
        sh -s . 2>/dev/null; cp /etc/blkkin/ca.crt .; mkdir relay
        "$0" agent --name=stranger --collector="$1:7390" --tls=. --state=. --traces=relay 2>log &
        until grep 'fatal alert' log; do sleep 0.2; done
    """
    (collector,) = cluster.group("collector")
    journal = ["journalctl", "--unit=blkkin-collector", f"--since=@{time.time() - 1:.0f}"]
    command = ["sh", "-ec", script, "/opt/blkkin/bin/blkkin-collector", collector.address]
    cluster.run("node2", command, input=(PROJECT / "collector/make-credentials.sh").read_text())
    refusal = f"Refused {cluster.node('node2').address}"
    eventually(lambda: refusal in cluster.run(collector.name, journal))
    agents = cluster.collector("status")["agents"]
    assert {agent["name"] for agent in agents if agent["connected"]} == set(cluster.nodes)
    assert len(agents) == len(cluster.nodes)


@full
def test_a_rebooted_node_is_traced_again_by_itself(cluster, export, recording):
    def boot():
        """On a connection of its own, since the shared one ends with the node."""
        read = ["cat", "/proc/sys/kernel/random/boot_id"]
        command = cluster.node("node2").command(read, "-oControlPath=none", "-oConnectTimeout=5")
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).stdout

    with recording("all") as store, running(cluster, export) as fio:
        load, before = Load(cluster, store), boot()
        load.await_tracing()
        cluster.run("node2", ["systemd-run", "sh", "-c", "sleep 1; systemctl reboot"])
        eventually(lambda: boot() not in (b"", before))
        wait_until_clean(cluster)
        again = f"spans WHERE service = 'osd.1' AND start_ns > {time.time_ns()}"
        whole = f"state = 'complete' AND trace_key IN (SELECT trace_key FROM {again})"
        eventually(lambda: load.writes(whole) >= 20)
    assert load.writes() == fio.result.requests
    assert count(store, "clocks WHERE offset_ns = 0") == len(cluster.nodes)
    # Meanwhile writes went to two OSDs, so whole traces differ in size.
    unfinished = "SELECT trace_key FROM spans WHERE duration_ns IS NULL"
    assert load.writes(f"state = 'complete' AND trace_key IN ({unfinished})") == 0
