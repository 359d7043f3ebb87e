"""Tracing follows QEMU through the ways it is run, and stays out unless it is configured."""

import secrets
import time
from collections import Counter
from types import SimpleNamespace

import pytest

from blkkin.store import open_store
from guest import connect
from qemu_traces import assert_whole, blockdev, traces, uncached

STOCK_LIBRARIES = "LD_LIBRARY_PATH=/usr/lib/x86_64-linux-gnu"
QEMU_IO = ["/opt/blkkin/qemu/bin/qemu-io", "-f", "raw", "-t", "none"]
WRITE = ["-c", "write 0 4k"]


def run_daemon(cluster, command, use):
    """`use` makes the daemon exit. The shell keeps its scope, and so the daemon, until then."""
    pidfile = f"/run/daemon-{secrets.token_hex(4)}"
    script = """
    "$@" "$0" </dev/null >&2 && pid=$(cat "$0") && echo started
    tail --pid="$pid" --sleep-interval=0.1 --follow /dev/null
    """
    with cluster.spawn("client", ["sh", "-ec", script, pidfile, *command]) as shell:
        while not shell.output() and shell.poll() is None:
            time.sleep(0.05)
        assert shell.output() == "started\n", shell.errors()
        use()
        shell.wait()


def run_vm(cluster, image, name, *options):
    socket = f"/run/vm-{secrets.token_hex(4)}"

    def use():
        with connect(cluster, socket) as qmp:
            qmp.qemu_io("disk", "write 0 4k")
            qmp("quit")

    command = [
        *("qemu-system-x86_64", "-name", name, "-S", "-nodefaults", "-display", "none"),
        *(*blockdev("node", uncached(image)), "-device", "ide-hd,id=disk,drive=node"),
        *("-qmp", f"unix:{socket},server=on,wait=off", "-daemonize", *options, "-pidfile"),
    ]
    run_daemon(cluster, command, use)


def run_qemu_nbd(cluster, image):
    socket = f"/run/nbd-{secrets.token_hex(4)}"
    client = ["python3", "-m", "nbd", "--uri", f"nbd+unix:///forked?socket={socket}"]
    command = [
        *("qemu-nbd", "--fork", "--format=raw", "--cache=none", "--export-name=forked"),
        *(f"--socket={socket}", f"rbd:{image}", "--pid-file"),
    ]
    write = [*client, "--command", "h.pwrite(bytes(4096), 0)"]
    run_daemon(cluster, command, lambda: cluster.run("client", write))


@pytest.fixture(scope="module")
def run(cluster, recording, make_module_image):
    image, cut = make_module_image(), make_module_image()
    key = cluster.run("client", ["ceph", "auth", "get-key", "client.admin"]).strip()
    namespace = f"test-{secrets.token_hex(4)}"
    cluster.run("client", ["rbd", "namespace", "create", f"rbd/{namespace}"])
    hidden = f"rbd/{namespace}/disk"
    try:
        cluster.run("client", ["rbd", "create", "--size=4M", "--image-feature=layering", hidden])
        with recording("all") as folder:
            run_vm(cluster, image, "daemonized")
            run_vm(cluster, image, "unprivileged", "-run-with", "user=nobody")
            run_qemu_nbd(cluster, image)
            cluster.run("client", ["env", STOCK_LIBRARIES, *QEMU_IO, *WRITE, f"rbd:{cut}"])
            escaped = key.replace("=", "\\=")
            cluster.run("client", [*QEMU_IO, *WRITE, f"rbd:{hidden}:key={escaped}"])
    finally:
        cluster.run("client", ["sh", "-c", 'rbd rm "$0"; rbd namespace rm "${0%/*}"', hidden])
    with open_store(folder) as store:
        yield SimpleNamespace(store=store, image=image, cut=cut, hidden=hidden)


@pytest.mark.parametrize("vm", ["daemonized", "unprivileged"])
def test_a_daemonized_vm_is_traced(run, vm):
    (trace,) = traces(run.store, "vm = ?", vm)
    assert (trace["op"], trace["disk"], trace["service"]) == ("write", "disk", "qemu")
    assert_whole([trace], "qemu.request")


def test_forked_qemu_nbd_is_traced(run):
    (trace,) = traces(run.store, "disk = 'forked'")
    assert_whole([trace], "qemu.nbd")


def test_a_stock_librbd_cuts_the_trace(run):
    (trace,) = traces(run.store, "volume = ? AND op = 'write'", run.cut)
    assert (trace["state"], trace["error"]) == ("cut", 0)
    assert trace["stages"] == Counter(["qemu.request", "qemu.rbd", "qemu.wakeup"])


def test_a_volume_is_named_by_pool_namespace_and_image_alone(run):
    volumes = {trace["volume"] for trace in traces(run.store, "true")}
    assert volumes == {run.image, run.cut, run.hidden}


def test_probing_an_image_starts_no_trace(run):
    assert traces(run.store, "op = 'read'") == []


def test_an_unsampled_request_starts_no_trace_further_down(cluster, recording, make_image):
    image = make_image()
    bench = ["qemu-img", "bench", "-f", "raw", "-t", "none", "-w", "-c", 400, "-d", 4]
    with recording("1/8", keep_slower_than="100s") as folder:
        cluster.run("client", [*bench, f"rbd:{image}"])
    with open_store(folder) as store:
        found = traces(store, "NOT root_only")
    assert 0 < len(found) < 200
    assert_whole(found, "qemu.request")


def test_without_a_control_file_no_tracer_appears(cluster, make_image):
    image = make_image()

    def system_calls(*environment):
        strace = ["strace", "-f", "-o", "/dev/stdout", "-e", "trace=%file,%network,prctl"]
        return cluster.run(
            "client", ["env", *environment, *strace, *QEMU_IO, *WRITE, f"rbd:{image}"]
        )

    signs = ("lttng", 'PR_SET_NAME, "blkkin"')
    configured, plain = system_calls(), system_calls("BLKKIN_CONTROL=/nonexistent")
    assert [sign in configured for sign in signs] == [True, True]
    assert [sign in plain for sign in signs] == [False, False]
