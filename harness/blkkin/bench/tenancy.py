"""What a benchmark can and may do on the cluster that it finds.

On one that BlkKin did not make, it keeps to a pool of its own, under a load cap.
"""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from blkkin import progress
from blkkin.bench import paths, upstream
from blkkin.bench.plan import Plan
from blkkin.bench.workloads import VOLUME_BYTES
from blkkin.cluster import Cluster, lifecycle
from blkkin.cluster.local import LocalCluster
from blkkin.errors import BadInput, Failure

OWN_POOL = "blkkin-bench"
DEFAULT_IOPS = 500
DEFAULT_MB_PER_S = 50

_PLACEMENT_GROUPS = 32
_MARK = "blkkin"
_STATISTICS_SECONDS = 60


def _ceph(cluster: Cluster, *words: str | int) -> Any:
    output = cluster.run(cluster.client, ["ceph", "--connect-timeout=30", "-fjson", *words])
    return json.loads(output) if output.lstrip().startswith(("{", "[")) else None


def _is_ours(cluster: Cluster) -> bool:
    look = 'head -1 /etc/ceph/ceph.conf | grep "Written by BlkKin" || true'
    return isinstance(cluster, LocalCluster) or bool(
        cluster.run(cluster.client, ["sh", "-c", look])
    )


def _why_no_off(cluster: Cluster, plan: Plan, path: paths.IoPath) -> str | None:
    if plan.guest and not path.on_librbd:
        return "no QEMU without tracing runs a guest on Archipelago"
    if path.needs_ceph and plan.shared:
        return "that would take restarting OSDs of a cluster that BlkKin did not make"
    if path.needs_ceph and paths.STOCK_POOL not in _ceph(cluster, "osd", "pool", "ls"):
        return f"there is no pool {paths.STOCK_POOL} on stock OSDs"
    return None


def _capped(plan: Plan, max_iops: int | None, max_mb_per_s: int | None) -> Plan:
    chosen = [paths.named(name) for name in plan.workloads]
    if not (max_iops or max_mb_per_s or (plan.shared and any(p.needs_ceph for p in chosen))):
        return plan
    for path in chosen:
        if not path.on_librbd:
            raise BadInput(
                f"The path {path.name} has neither a load cap nor a pool of its own, so "
                + ("it is not measured on Ceph that BlkKin did not make." if plan.shared else "")
                + ("" if plan.shared else "--max-iops and --max-mb-per-s do not apply to it.")
            )
    iops, megabytes = max_iops or DEFAULT_IOPS, max_mb_per_s or DEFAULT_MB_PER_S
    note = f"The load is capped at {iops:,} requests and {megabytes:,} MB a second."
    return replace(plan, max_iops=iops, max_mb_per_s=megabytes, notes=[*plan.notes, note])


def adapt(
    cluster: Cluster, plan: Plan, max_iops: int | None = None, max_mb_per_s: int | None = None
) -> Plan:
    """The plan as it can run here. It changes nothing on the cluster."""
    if not _is_ours(cluster):
        note = "CPU, memory and network figures include the cluster's other work."
        plan = replace(plan, shared=True, notes=[*plan.notes, note])
    plan = _capped(plan, max_iops, max_mb_per_s)
    for path in plan.workloads if "off" in plan.modes else ():
        if reason := _why_no_off(cluster, plan, paths.named(path)):
            note = f"off was not measured on {path}: {reason}."
            plan = replace(plan, without_off=[*plan.without_off, path])
            if not plan.variants(path):
                raise BadInput(f"off cannot be measured on {path}: {reason}.")
            note += " live is compared with stopped." * bool(plan.baseline(path))
            plan = replace(plan, notes=[*plan.notes, note])
    return plan


def provide_upstream(cluster: Cluster) -> None:
    """The local cluster gets the OSDs of the mode `upstream` when they are first asked for."""
    if upstream.POOL in _ceph(cluster, "osd", "pool", "ls"):
        return
    if not isinstance(cluster, LocalCluster):
        raise BadInput(f"upstream needs a pool {upstream.POOL} on OSDs with `build: upstream`.")
    lifecycle.up(upstream=True)


def image_settings(plan: Plan) -> dict[str, object]:
    """librbd enforces the cap, whatever the tool asks for."""
    if not plan.max_iops or not plan.max_mb_per_s:
        return {}
    return {"rbd_qos_iops_limit": plan.max_iops, "rbd_qos_bps_limit": plan.max_mb_per_s * 10**6}


def _require_room(cluster: Cluster, pool: str, size: int) -> None:
    """A full OSD would stop all writes. A new pool has no figure at first."""
    deadline = time.monotonic() + _STATISTICS_SECONDS
    while True:
        found = _ceph(cluster, "df")["pools"]
        room = sum(each["stats"]["max_avail"] for each in found if each["name"] == pool)
        if room or time.monotonic() > deadline:
            break
        time.sleep(1)
    if size > room * 3 // 4:
        raise BadInput(
            f"The pool {pool} has room for {room >> 20:,} MiB, too little to spare for a volume "
            f"of {size >> 20:,} MiB. Lower --volume-size."
        )


def _claim_pool(cluster: Cluster) -> None:
    pools = _ceph(cluster, "osd", "pool", "ls", "detail")
    for each in (each for each in pools if each["pool_name"] == OWN_POOL):
        if _MARK not in each["application_metadata"].get("rbd", {}):
            raise Failure(f"A pool {OWN_POOL} exists that the benchmark did not make. Rename it.")
        return
    _ceph(cluster, "osd", "pool", "create", OWN_POOL, _PLACEMENT_GROUPS, "--autoscale-mode=off")
    _ceph(cluster, "osd", "pool", "application", "enable", OWN_POOL, "rbd")
    _ceph(cluster, "osd", "pool", "application", "set", OWN_POOL, "rbd", _MARK, "bench")


def _release_pool(cluster: Cluster) -> None:
    try:
        if images := cluster.run(cluster.client, ["rbd", "ls", OWN_POOL]).split():
            raise Failure(f"It holds {', '.join(images)}.")
        _ceph(cluster, "osd", "pool", "rm", OWN_POOL, OWN_POOL, "--yes-i-really-really-mean-it")
    except Failure as failure:
        progress.note(
            f"The pool {OWN_POOL} stays for the next run. {str(failure).splitlines()[-1]}"
        )


@contextmanager
def pool(cluster: Cluster, plan: Plan) -> Iterator[str]:
    """The pool for the patched programs' volumes."""
    on_ceph = any(paths.named(path).needs_ceph for path in plan.workloads)
    if not (on_ceph and plan.shared):
        if on_ceph and plan.volume_bytes > VOLUME_BYTES:
            _require_room(cluster, paths.POOL, plan.volume_bytes)
        yield paths.POOL
        return
    _claim_pool(cluster)
    try:
        _require_room(cluster, OWN_POOL, plan.volume_bytes)
        yield OWN_POOL
    finally:
        _release_pool(cluster)
