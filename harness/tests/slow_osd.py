"""Ways to slow one OSD down for a `with` block."""

import re
from contextlib import contextmanager

from faults import eventually
from osd_site import Site, node_of


@contextmanager
def dispatch_delay(cluster, osd, seconds):
    """For each message, the OSD sleeps once in osd.dispatch and twice around the PG lock."""
    with Site(cluster) as site:
        setting = f"tell osd.{osd} config set osd_debug_inject_dispatch_delay"
        site.later(f"{setting}_probability 0")
        site.ceph(f"{setting}_duration {seconds}")
        site.ceph(f"{setting}_probability 1")
        yield


@contextmanager
def slow_disk(cluster, osd, milliseconds):
    """Each flush of the OSD's device takes that much longer."""
    script = f"""
        pid=$(systemctl show --value -p MainPID ceph-osd@{osd})
        thread=$(grep -l bstore_kv_sync /proc/$pid/task/*/comm | cut -d/ -f5)
        exec strace -p $thread -e trace=fdatasync -e inject=fdatasync:delay_exit={milliseconds}ms
    """
    with cluster.spawn(node_of(osd), ["sh", "-c", script]) as tracer:
        eventually(lambda: "DELAYED" in tracer.errors())
        yield


@contextmanager
def starved(cluster, osd):
    """The OSD shares one CPU with a busy process of far higher priority."""
    # Where the kernel groups sessions, only the group's priority counts against other processes.
    change = f"""
        cd /proc/$(systemctl show --value -p MainPID ceph-osd@{osd})
        for id in $(ls task); do taskset -pc $0 $id; renice --priority $1 -p $id; done
        [ ! -e autogroup ] || echo $1 >autogroup
    """
    node = node_of(osd)
    cpus = cluster.run(node, ["sh", "-c", "taskset -pc $$"]).split()[-1]
    one = re.split("[,-]", cpus)[-1]
    with cluster.spawn(node, ["taskset", "-c", one, "sh", "-c", "while :; do :; done"]):
        try:
            cluster.run(node, ["sh", "-c", change, one, 19])
            yield
        finally:
            cluster.run(node, ["sh", "-c", change, cpus, 0])
