"""The mode `upstream`: Ceph's own WITH_BLKIN build, recording to files through LTTng."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace

from blkkin.bench import paths
from blkkin.bench.machine import Client, Command, Outcome
from blkkin.cluster import Cluster
from blkkin.cluster.ssh import on_each
from blkkin.errors import Failure

POOL = "rbd-upstream"
WITH_ITS_LIBRARIES = ("env", "LD_LIBRARY_PATH=/opt/blkkin/ceph-upstream/lib")

_SESSION = "blkkin-upstream"
_FOLDER = "/var/cache/blkkin-upstream"
# An empty recording has a few pages of metadata. One event takes 64 bytes.
_LEAST_BYTES_PER_REQUEST = 64

_REMOVE = f"lttng --quiet destroy {_SESSION} 2>/dev/null || true; rm -rf {_FOLDER}"
_START = f"""
{_REMOVE}
lttng --quiet create {_SESSION} --output={_FOLDER}
lttng --quiet enable-channel --userspace --session={_SESSION} --subbuf-size=1M --num-subbuf=16 \
    --tracefile-size=256M --tracefile-count=4 spans
lttng --quiet enable-event --userspace --session={_SESSION} --channel=spans 'zipkin:*'
lttng --quiet start {_SESSION}
"""
_STOP = f"lttng --quiet stop {_SESSION}; du -sb {_FOLDER}; lttng list {_SESSION}"


@dataclass(frozen=True)
class _Client:
    cluster: Cluster

    def run(self, command: Command, measured: AbstractContextManager[object]) -> Outcome:
        argv = [*WITH_ITS_LIBRARIES, *command.argv]
        return Client(self.cluster, stock=True).run(replace(command, argv=argv), measured)


@contextmanager
def serve(cluster: Cluster, setup: paths.Setup, *, traced: bool = True) -> Iterator[paths.Target]:
    """A volume of the path `librbd`, on the OSDs of that build and for its libraries."""
    settings = {**setup.image_settings, "rbd_blkin_trace_all": str(traced).lower()}
    own = replace(setup, pool=POOL, image_settings=settings)
    with paths.named("librbd").serve(cluster, False, own) as target:
        yield replace(target, machine=_Client(cluster))


@dataclass(frozen=True)
class Recorded:
    bytes: int
    lost: int


def _on_nodes(cluster: Cluster, script: str) -> dict[str, str]:
    nodes = {cluster.node(cluster.client), *cluster.group("osds")}
    return on_each(nodes, lambda node: node.run(["sh", "-ec", script]))


@contextmanager
def session(cluster: Cluster) -> Iterator[None]:
    try:
        _on_nodes(cluster, _START)
        yield
    finally:
        _on_nodes(cluster, _REMOVE)


def stop(cluster: Cluster, requests: int) -> Recorded:
    """Fails unless the client and the OSDs have both recorded so many requests."""
    answers = _on_nodes(cluster, _STOP)
    sizes = {node: int(answer.split()[0]) for node, answer in answers.items()}
    on_osds = sum(sizes[node.name] for node in cluster.group("osds"))
    if min(sizes[cluster.client], on_osds) < requests * _LEAST_BYTES_PER_REQUEST:
        raise Failure(f"Ceph's own tracing recorded too little for {requests} requests: {sizes}.")
    lost = re.findall(r"Discarded events: (\d+)", "".join(answers.values()))
    return Recorded(sum(sizes.values()), sum(map(int, lost)))
