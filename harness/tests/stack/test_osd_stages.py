"""Makes every stage of the messenger, the OSD and BlueStore occur."""

import signal
from contextlib import contextmanager

import pytest

from blkkin import catalogue
from blkkin.store import open_store
from faults import eventually, packet_loss
from osd_site import Site

LAYERS = ("messenger", "osd", "bluestore")
SEEN = """
SELECT stage AS name FROM spans UNION SELECT stage FROM background UNION SELECT key FROM annotations
"""
PROVOKED = {}


def provokes(names):
    """The function sets a scene and yields, maybe a step to repeat, until all `names` were seen."""

    def register(function):
        PROVOKED[function.__name__] = (contextmanager(function), set(names.split()))

    return register


@provokes("""
    msgr.encode msgr.send_queue msgr.frame msgr.network msgr.receive msgr.connect
    osd.op osd.dispatch osd.queue osd.pg_lock osd.check osd.object_context osd.execute
    osd.replicate osd.replica osd.replica_op osd.apply osd.commit osd.reply osd.wait_object_lock
    bluestore.txc bluestore.prepare bluestore.allocate bluestore.data_write bluestore.order
    bluestore.kv_queue bluestore.flush bluestore.kv_submit bluestore.kv_sync bluestore.finalize
    bluestore.deferred_queue bluestore.deferred_write
    bluestore.read bluestore.metadata_read bluestore.device_read bluestore.verify
""")
def replication(site):
    # BlueStore defers a write of part of a block.
    with site.load(site.image("rbd"), bssplit="512/50:64k/50", size="1M", iodepth=32, rate_iops=0):
        yield lambda: site.ceph("tell osd.* cache drop")


@provokes("""
    ec.pipeline ec.rmw_read ec.encode ec.shard_write ec.shard_write_op
    ec.read ec.shard_read ec.shard_read_op ec.fetch ec.decode
""")
def erasure_coding(site):
    with site.load(site.image(site.erasure_pool())):
        yield


def damage(site, pool, image, shard=""):
    """Makes reads of the image's first object fail on its primary."""
    site.configure(bluestore_debug_inject_read_err="true")
    name = site.first_object(image)
    osd = site.ask(f"osd map {pool} {name}")["acting_primary"]
    site.ceph(f"tell osd.{osd} injectdataerr {pool} {name} {shard}")


@provokes("ec.more_shards ec.read_order")
def damaged_shard(site):
    pool = site.erasure_pool(groups=1)
    image = site.image(pool)
    damage(site, pool, image, shard=0)
    with site.load(image, rw="randread", size="1M", rate_iops=0, number_ios=200, time_based=0):
        yield


@provokes("osd.wait_repair")
def damaged_object(site):
    pool = site.pool(1)
    image = site.image(pool)
    # With three hosts, the placement group cannot become clean.
    site.ceph(f"osd pool set {pool} size 4")
    damage(site, pool, image)
    with site.load(image, rw="read", size="4k", iodepth=1):
        yield
        site.ceph(f"osd pool set {pool} size 3")


@provokes("osd.log_error")
def discard_of_nothing(site):
    with site.load(site.image("rbd"), rw="trim", bs="256k", size="256k", iodepth=1):
        yield


@provokes("msgr.receive_throttle bluestore.throttle")
def throttles(site):
    image = site.image("rbd")
    site.configure(osd_client_message_cap=2, bluestore_throttle_bytes=1)
    with site.load(image, iodepth=32):
        yield


@provokes("bluestore.deferred_throttle")
def deferred_throttle(site):
    image = site.image("rbd")
    site.configure(bluestore_throttle_bytes=1, bluestore_throttle_deferred_bytes=1)
    with site.load(image, bs=512):
        yield


@provokes("osd.wait_duplicate")
def broken_connection(site):
    faulty = "--ms_inject_socket_failures=50"
    with site.load(site.image("rbd"), client=faulty, rw="randwrite", rate_iops=0, iodepth=32):
        yield


@provokes("osd.scrub osd.wait_scrub")
def scrub(site):
    pool = site.pool(1)
    image = site.image(pool)
    site.configure(osd_scrub_max_preemptions=0, osd_debug_deep_scrub_sleep=0.01)
    with site.load(image):
        yield lambda: site.ceph(f"osd pool deep-scrub {pool}")


@provokes("osd.snap_trim")
def snapshot_removal(site):
    image = site.image("rbd")
    site.run("rbd", "snap", "create", f"{image}@snapshot")
    site.fio(image, rw="randwrite", number_ios=16)
    site.run("rbd", "snap", "rm", f"{image}@snapshot")
    yield


@provokes("osd.recovery osd.wait_missing osd.wait_degraded osd.peering")
def recovery(site):
    pool = site.pool()
    image = site.image(pool)
    site.configure(osd_async_recovery_min_cost=1 << 30)
    site.callback(site.await_clean, "rbd")

    def miss_writes():
        site.unit(1, "stop")
        site.fio(image, rw="write", bs="256k")
        site.restart(1)

    with site.load(image, rate_iops=0):
        yield miss_writes


@provokes("osd.backfill osd.pg_removal")
def backfill(site):
    # A log that no longer reaches back to the start rules out recovery from it.
    site.configure(osd_min_pg_log_entries=5, osd_max_pg_log_entries=5, osd_pg_log_trim_min=1)
    pool = site.pool(1)
    site.ceph(f"osd pool set {pool} size 2")
    site.image(pool)
    site.ceph(f"osd pool set {pool} size 3")
    eventually(lambda: len(site.groups(pool)[0]["acting"]) == 3)
    site.await_clean(pool)
    site.ceph(f"osd pool set {pool} size 2")
    yield


@provokes("osd.wait_pg osd.wait_map osd.wait_peered osd.dropped")
def new_intervals(site):
    pool = site.pool()
    image = site.image(pool)

    def resize():
        for size in (1, 3):
            site.ceph(f"osd pool set {pool} size {size} --yes-i-really-mean-it")
        site.ceph(f"osd pool set {pool} pg_num {min(len(site.groups(pool)) + 1, 32)}")

    with site.load(image, rate_iops=0):
        yield resize


@provokes("osd.wait_readable")
def lapsed_lease(site):
    site.configure(osd_pool_default_read_lease_ratio=0.1)
    pool = site.pool(1)
    image = site.image(pool)
    replica = site.ask(f"osd map {pool} any")["acting"][-1]
    with site.load(image, rw="randread", runtime=15):
        eventually(lambda: "osd.op" in site.seen())
        site.signal(replica, signal.SIGSTOP)
        try:
            yield
        finally:
            site.signal(replica, signal.SIGCONT)


@provokes("osd.wait_copy osd.wait_blocked osd.wait_cache_full")
def cache_tier(site):
    base, cache = site.pool(1), site.pool(1)
    image = site.image(base)
    site.ceph(f"osd tier add {base} {cache}")
    site.later(f"osd tier remove {base} {cache}")
    site.ceph(f"osd tier cache-mode {cache} writeback")
    site.ceph(f"osd tier set-overlay {base} {cache}")
    site.later(f"osd tier remove-overlay {base}")
    site.later(f"osd tier cache-mode {cache} proxy")
    for setting in ("hit_set_type bloom", "target_max_objects 4"):
        site.ceph(f"osd pool set {cache} {setting}")
    with site.load(image):
        yield


@provokes("bluestore.memtable_flush bluestore.compaction bluestore.stall")
def rocksdb(site):
    image = site.image("rbd")
    site.callback(site.await_clean, "rbd")
    site.callback(site.restart, 1)
    tiny = "write_buffer_size=65536,max_write_buffer_number=2,min_write_buffer_number_to_merge=1"
    site.configure(bluestore_rocksdb_options=f"{tiny},level0_file_num_compaction_trigger=2")
    site.restart(1)
    with site.load(image, rw="randwrite", rate_iops=0):
        yield


@provokes("msgr.retransmit")
def lossy_link(site):
    image = site.image("rbd")
    with packet_loss(site.cluster, "node1", 5, ["node2"]), site.load(image):
        yield


@pytest.mark.full
@pytest.mark.parametrize("scene", PROVOKED)
def test_stages_occur(cluster, recording, scene):
    setting, expected = PROVOKED[scene]

    def seen():
        with open_store(folder) as store:
            return {row["name"] for row in store.rows(SEEN)}

    def all_seen():
        if step:
            step()
        missing.difference_update(seen())
        print("not seen yet:", *missing)
        return not missing

    missing = set(expected)
    with recording("all") as folder, Site(cluster) as site:
        site.seen = seen
        with setting(site) as step:
            eventually(all_seen, 240)

    with open_store(folder) as store:
        unplaced = store.rows("SELECT stage FROM background WHERE layer = 'osd' AND pg IS NULL")
    assert unplaced == []


def test_the_scenes_cover_every_stage():
    stages = catalogue.stages().values()
    wanted = {stage.name for stage in stages if stage.layer in LAYERS and not stage.unprovoked}
    assert wanted - set().union(*(names for _, names in PROVOKED.values())) == set()
