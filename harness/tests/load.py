"""fio running in the background, for tests that watch a live recording."""

import secrets
from contextlib import contextmanager
from types import SimpleNamespace

from blkkin.bench import fio
from blkkin.bench.export import nbd_export, rbd_node
from blkkin.store import open_store

SIZE = "8M"
WRITES = {"rw": "randwrite", "bs": "4k", "size": SIZE, "iodepth": 4, "rate_iops": 100}


@contextmanager
def filled_export(cluster, image):
    with nbd_export(cluster, rbd_node(image)) as options:
        fio.run(cluster, {**options, "rw": "write", "bs": "4M", "size": SIZE})
        yield options


@contextmanager
def running(cluster, export, **changes):
    """fio writes for as long as the block lasts. Afterwards, `result` is what it reports."""
    trigger = f"/run/stop-fio-{secrets.token_hex(4)}"
    job = {**export, **WRITES, "time_based": 1, "runtime": 900, **changes}
    command = [*fio.command(job), f"--trigger-file={trigger}", "--aux-path=/run"]
    with cluster.spawn("client", command) as process:
        load = SimpleNamespace(process=process, result=None)
        yield load
        cluster.run("client", ["touch", trigger])
        load.result = fio.parse(process.wait())


def query(store, text):
    """On the store as it is now."""
    with open_store(store) as opened:
        return opened.rows(text)


def count(store, rows):
    return query(store, f"SELECT count(*) AS n FROM {rows}")[0]["n"]


@contextmanager
def frozen(cluster, node, unit):
    cluster.run(node, ["systemctl", "kill", "--signal=STOP", unit])
    try:
        yield
    finally:
        cluster.run(node, ["systemctl", "kill", "--signal=CONT", unit])
