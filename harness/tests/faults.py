"""Faults for the local cluster. Each lasts for a `with` block."""

import os
import struct
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from blkkin import host
from blkkin.build import root


def eventually(condition, seconds=120):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.3)
    return value


@contextmanager
def link_delay(cluster, node, seconds):
    """Each packet to or from `node` takes `seconds` longer, so a round trip twice that."""
    inside = ["nsenter", f"--target={cluster.site.switch_pid()}", "--net"]
    near, far, bridge = f"near-{node}", f"far-{node}", f"slow-{node}"

    def link(*words):
        host.run([*inside, "ip", "link", *words])

    line = [sys.executable, Path(__file__).with_name("delay_line.py"), near, far, str(seconds)]
    with ExitStack() as undo:
        relay = undo.enter_context(subprocess.Popen([*inside, *line], stdout=subprocess.PIPE))
        undo.callback(relay.kill)
        assert relay.stdout.readline(), "the delay line did not start"
        os.setpriority(os.PRIO_PROCESS, relay.pid, -20)
        link("add", bridge, "up", "type", "bridge")
        undo.callback(link, "delete", bridge)
        link("set", near, "master", bridge, "up")
        link("set", far, "master", "switch", "up")
        link("set", f"vb-{node}", "master", bridge)
        undo.callback(link, "set", f"vb-{node}", "master", "switch")
        yield


@contextmanager
def _dropping(cluster, node, peers, incoming="", outgoing=None):
    others = [name for name in cluster.nodes if name != node] if peers is None else peers
    addresses = "{" + ", ".join(cluster.node(name).address for name in others) + "}"
    table = f"fault{time.monotonic_ns()}"
    rules = [f"add table ip {table}"]
    for hook, side, match in (("input", "saddr", incoming), ("output", "daddr", outgoing)):
        if match is not None:
            rules.append(f"add chain ip {table} {hook} {{ type filter hook {hook} priority 0; }}")
            rules.append(f"add rule ip {table} {hook} ip {side} {addresses} {match} drop")
    cluster.run(node, ["nft", "-f", "-"], input="\n".join(rules) + "\n")
    try:
        yield
    finally:
        cluster.run(node, ["nft", "delete", "table", "ip", table])


def packet_loss(cluster, node, percent, peers=None):
    """`node` loses that share of the packets from `peers`, by default all other nodes."""
    return _dropping(cluster, node, peers, f"numgen random mod 1000 < {round(percent * 10)}")


def partition(cluster, node, peers=None, port=None):
    """Nothing passes between `node` and `peers`, or nothing to and from their TCP `port`.

    This machine still reaches all of them. The collector's port is 7390.
    """
    if port is None:
        return _dropping(cluster, node, peers, "", "")
    return _dropping(cluster, node, peers, f"tcp sport {port}", f"tcp dport {port}")


def wait_until_clean(cluster):
    """Until all OSDs are up and each placement group takes requests."""
    script = (
        "ceph status --format json | jq '.osdmap.num_up_osds == .osdmap.num_osds and "
        'all(.pgmap.pgs_by_state[]; .state_name | startswith("active+clean"))\''
    )
    eventually(lambda: cluster.run("node1", ["sh", "-c", script]).strip() == "true", 300)


@contextmanager
def clock_skew(cluster, node, seconds):
    """The patched OSD of `node` runs with a wall clock that is `seconds` ahead.

    Nodes share the kernel's clock, so the OSD restarts with a preloaded library, and again
    afterwards. libfaketime cannot be used: it deadlocks with tcmalloc.

    Gives a function that steps the clock to another skew while the OSD runs.
    """
    listing = cluster.run(node, ["blkkin-osd-build", "list"]).splitlines()
    (osd,) = [line.split()[0] for line in listing if line.split()[1] == "patched"]
    settings = f"/run/systemd/system/ceph-osd@{osd}.service.d/skew.conf"
    built, library = root.WORK / f"skew-{node}.so", "/usr/local/lib/skew.so"
    source = "/project/harness/tests/stack/programs/skew.c"
    amount = "/usr/local/lib/skew.ns"
    skew = f'-DSKEW_FILE="{amount}"'
    root.run("gcc", "-O2", "-shared", "-fPIC", skew, source, "-o", root.inside(built))
    cluster.send(node, built, library)

    def step(seconds):
        write = (
            "import os, sys; os.write(os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT, 0o644), %r)"
        )
        cluster.run(node, ["python3", "-c", write % struct.pack("q", round(seconds * 1e9)), amount])

    def restart():
        cluster.run(node, ["systemctl", "daemon-reload"])
        cluster.run(node, ["blkkin-osd-build", "restart", 90, osd], timeout=300)
        wait_until_clean(cluster)

    text = f"[Service]\nEnvironment=LD_PRELOAD={library}\n"
    cluster.run(node, ["install", "-D", "-m644", "/dev/stdin", settings], input=text)
    try:
        step(seconds)
        restart()
        yield step
    finally:
        cluster.run(node, ["rm", settings, library, amount])
        restart()
