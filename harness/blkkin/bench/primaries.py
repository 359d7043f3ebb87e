"""Spreading a pool's primaries evenly.

CRUSH gives one OSD over half of them in some small pools. That costs a few percent of
throughput, which a comparison of two pools would take for overhead.
"""

import json
from collections import Counter
from collections.abc import Iterator

from blkkin.bench import paths, upstream
from blkkin.bench.archipelago import Instance
from blkkin.cluster import Cluster
from blkkin.cluster.local import LocalCluster

Groups = dict[str, list[int]]
"""Each placement group's OSDs, with the primary first."""


def groups_of(cluster: Cluster, pool: str) -> Groups:
    """Only the clean ones. Reordering one that lacks an OSD would keep that OSD out for good."""
    listing = cluster.run(cluster.client, ["ceph", "pg", "ls-by-pool", pool, "clean", "-fjson"])
    return {group["pgid"]: group["up"] for group in json.loads(listing).get("pg_stats", [])}


def reorderings(groups: Groups) -> Iterator[tuple[str, list[int]]]:
    """A group keeps its OSDs, so no data moves."""
    led = Counter(osds[0] for osds in groups.values())
    for group, osds in groups.items():
        idlest = min(osds, key=lambda osd: led[osd])
        if led[osds[0]] > led[idlest] + 1:
            led.update({osds[0]: -1, idlest: 1})
            yield group, [idlest, *(osd for osd in osds if osd != idlest)]


def even_out(cluster: Cluster) -> None:
    """Changes only the local cluster, and there only the pools that benchmarks compare."""
    if not isinstance(cluster, LocalCluster):
        return
    compared = {paths.POOL, paths.STOCK_POOL, upstream.POOL}
    compared |= {Instance(cluster, "archipelago", traced).block_pool for traced in (True, False)}
    existing = cluster.run(cluster.client, ["ceph", "osd", "pool", "ls"]).splitlines()
    for pool in sorted(compared.intersection(existing)):
        for group, osds in reorderings(groups_of(cluster, pool)):
            cluster.run(cluster.client, ["ceph", "osd", "pg-upmap", group, *osds])
