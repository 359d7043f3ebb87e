"""Tracing a benchmark's volume: alone, or beside a recording that others have started."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from blkkin.bench.folder import RunFolder
from blkkin.bench.paths import VOLUME_PREFIX
from blkkin.bench.plan import Plan
from blkkin.cluster import Cluster, control
from blkkin.cluster.handle import CONTROL, CONTROL_FILE
from blkkin.errors import Failure

# Traced processes look at the control file every 100 ms.
_NOTICE_SECONDS = 0.3
_OUR_LINE = f"^sample [^ ]* volume .*/{VOLUME_PREFIX}"


@dataclass(frozen=True)
class Recording:
    store: Callable[[], Path]
    alone: bool
    """If so, all is in the store when the block ends. If not, it arrives soon after."""


def _others_trace(cluster: Cluster) -> bool:
    """Lines that a killed benchmark has left do not count."""
    settings = cluster.on_all(f"grep -v -e '{_OUR_LINE}' -e '^#' -e '^$' {CONTROL_FILE} || true")
    return any(text != control.OFF for text in settings)


def _set_our_line(cluster: Cluster, line: str) -> None:
    """Later lines win, and only those of the node on which a request starts apply to it."""
    script = f'{{ grep -v "$1" "$0"; printf %s "$2"; }} | {CONTROL}'
    cluster.run(cluster.client, ["sh", "-c", script, CONTROL_FILE, _OUR_LINE, line])
    time.sleep(_NOTICE_SECONDS)


@contextmanager
def _beside_others(cluster: Cluster, sample: str | None, volume: str) -> Iterator[Recording]:
    """Their sessions, settings and store stay as they are, and the store gets our traces too."""
    try:
        _set_our_line(cluster, f"sample {sample or 'off'} volume {volume}\n")
        yield Recording(lambda: cluster.store, alone=False)
    finally:
        _set_our_line(cluster, "")


@contextmanager
def _alone(
    cluster: Cluster, folder: RunFolder, sample: str | None, volume: str
) -> Iterator[Recording]:
    store, kernel = folder.store, folder.plan.kernel
    try:
        if sample:
            cluster.start_tracing(sample, out=store, volumes=[volume], kernel=kernel)
        yield Recording(lambda: store, alone=True)
    finally:
        if sample:
            cluster.stop_tracing()


def _must_share(cluster: Cluster, plan: Plan) -> bool:
    must = plan.shared and _others_trace(cluster)
    if must and plan.kernel:
        raise Failure("Other volumes are being traced, and --kernel would change their traces.")
    return must


def reset(cluster: Cluster, plan: Plan) -> None:
    """Ends a recording that would spoil the figures, unless others may depend on it."""
    if not _must_share(cluster, plan):
        cluster.stop_tracing()


def traced(
    cluster: Cluster, folder: RunFolder, sample: str | None, volume: str
) -> AbstractContextManager[Recording]:
    """Without a sample, the volume is not traced during the block."""
    if _must_share(cluster, folder.plan):
        return _beside_others(cluster, sample, volume)
    return _alone(cluster, folder, sample, volume)
