import random
from collections import Counter

import pytest

from blkkin.analysis.breakdown import breakdown
from blkkin.analysis.filters import select
from blkkin.errors import BadInput
from blkkin.store import open_store
from simulated import MS, US, output, rows, slow, writes
from stores import EPOCH_NS, Span, Trace, write_store


def means(store, *options, column="mean_us"):
    return {
        row["stage"]: row[column] for row in rows("breakdown", store, "--by", "stage", *options)
    }


def lone(us, **fields):
    return Trace(Span("qemu.nbd", 0, us * US), **fields)


def test_a_delay_shows_on_its_osd_at_its_length(tmp_path):
    store = write_store(tmp_path, writes(slow("osd.apply", "osd.1", 5 * MS)))
    first = rows("breakdown", store)[0]
    assert (first["stage"], first["service"], first["host"]) == ("osd.apply", "osd.1", "node2")
    assert first["mean_us"] == first["per_visit_us"] == pytest.approx(5050, rel=0.005)
    assert rows("breakdown", store, "--by", "host")[0]["host"] == "node2"


def random_tree(dice, start, length, depth=0):
    """Its children run in parallel, overlap and outlive it."""
    children = [
        random_tree(dice, start + dice.randrange(length), dice.randrange(length) + 1, depth + 1)
        for _ in range(dice.randrange(4) if depth < 3 else 0)
    ]
    return Span(dice.choice(["osd.queue", "osd.op", "rbd.io"]), start, length, children)


@pytest.mark.parametrize("seed", range(3))
def test_parts_of_random_trees_add_up_to_the_latency(tmp_path, seed):
    dice = random.Random(seed)
    traces = [
        Trace(random_tree(dice, 0, dice.randrange(1, 5 * MS)), weight=dice.randint(1, 9))
        for _ in range(100)
    ]
    store = write_store(tmp_path, traces)
    latency = sum(t.weight * t.root.duration for t in traces) / sum(t.weight for t in traces)
    parts = rows("breakdown", store)
    assert sum(row["mean_us"] for row in parts) == pytest.approx(latency / US, abs=0.01)
    assert sum(row["share"] for row in parts) == pytest.approx(1, abs=1e-4)
    for number in range(1, 6):
        spans = {span["span_id"]: span for span in rows("show", store, f"{number:x}")}
        marked = [span for span in spans.values() if span["on_critical_path"]]
        assert sum(span["critical_ns"] for span in marked) == traces[number - 1].root.duration
        assert all(spans[span["parent_id"] or 1]["on_critical_path"] for span in marked)


def test_the_median_and_the_slowest_percent_go_by_weight(tmp_path):
    store = write_store(tmp_path, [lone(100, weight=98), lone(500), lone(9000)])
    assert means(store) == {"qemu.nbd": 193}
    assert means(store, column="median_us") == {"qemu.nbd": 100}
    assert means(store, column="slowest_us") == {"qemu.nbd": 9000}


def test_partial_and_unsampled_traces_stay_out_and_are_mentioned(tmp_path):
    traces = [lone(100), lone(300, state="cut", cut_at="osd.4"), lone(1, state="incomplete")]
    store = write_store(tmp_path, [*traces, lone(9000, weight=0)])
    assert means(store) == {"qemu.nbd": 200}
    text = output("breakdown", store)
    assert "1 trace with lost records" in text
    assert "does not record, mostly osd.4" in text


def test_a_merged_request_shows_where_the_shared_time_went(tmp_path):
    merge = Span("qemu.merge", 100 * US, 800 * US, [Span("osd.queue", 200 * US, 600 * US)])
    carrier = Trace(Span("qemu.virtio_blk", 0, 1000 * US, [merge]), volume="rbd/carrier")
    wait = Span("qemu.merged", 50 * US, 900 * US, links=[(1, 2)])
    store = write_store(tmp_path, [carrier, Trace(Span("qemu.virtio_blk", 0, 1000 * US, [wait]))])
    assert means(store, "--volume", "volume") == {
        "osd.queue": 600,
        "qemu.merge": 200,
        "qemu.merged": 100,
        "qemu.virtio_blk": 100,
    }


def test_the_network_figure_leaves_out_links_between_osds(tmp_path):
    def hop(start, length, sender, receiver):
        return Span("msgr.network", start, length, service=sender, peer=receiver, peer_host="h")

    hops = [
        hop(0, 10, "qemu", "osd.0"),
        hop(10, 500, "osd.0", "osd.1"),
        hop(600, 20, "osd.0", "qemu"),
    ]
    root = Span("qemu.nbd", 0, 700, [*hops, Span("osd.queue", 510, 70)])
    text = output("breakdown", write_store(tmp_path, [Trace(root)]))
    assert "Network between client and RADOS: 30 ns. OSD dispatch queue: 70 ns." in text


def test_a_sample_keeps_the_total_and_a_rare_slow_request(tmp_path):
    def spike(stage, where, second):
        return 900 * MS * (stage == "qemu.wakeup" and second == 5)

    with open_store(write_store(tmp_path, writes(spike, rate=100))) as store:
        exact, estimated = breakdown(select(store)), breakdown(select(store), budget=8000)
    assert (exact.notes, len(estimated.notes)) == ([], 1)
    assert estimated.total() == pytest.approx(exact.total())
    for stage in ("qemu.wakeup", "bluestore.kv_sync", "msgr.network"):
        assert estimated.total(stage=stage) == pytest.approx(exact.total(stage=stage), rel=0.05)


@pytest.fixture(scope="module")
def varied(tmp_path_factory):
    remote = Span("qemu.nbd", 0, 9, [Span("osd.op", 1, 5, host="node3", service="osd.2")])
    traces = [
        lone(1, vm="web-7", volume="rbd/a", op="read", start_ns=EPOCH_NS),
        lone(2, vm="it's", volume="ssd/ns/a", byte_count=65536, start_ns=EPOCH_NS + 60 * 10**9),
        Trace(remote, volume="rbd/b", byte_count=2**20, start_ns=EPOCH_NS + 3600 * 10**9),
    ]
    return write_store(tmp_path_factory.mktemp("varied"), traces)


@pytest.mark.parametrize(
    ("options", "selected"),
    [
        ("--vm web-7", "1"),
        ("--vm web-7 --vm it's", "12"),
        ("--volume a", "12"),
        ("--volume rbd/a", "1"),
        ("--op READ", "1"),
        ("--size 64k", "2"),
        ("--size 4KiB-64KiB", "12"),
        ("--size 0.5m-", "3"),
        ("--host node3", "3"),
        ("--osd 2", "3"),
        ("--osd osd.2 --op write", "3"),
        ("--since 15m", "3"),
        ("--since 1h --until 30m", "12"),
        ("--since +10s --until +2m", "2"),
        ("--since 2027-01-15T08:00:30Z", "23"),
        ("--until 2027-01-15T09:00:30+01:00", "1"),
    ],
)
def test_filters(varied, options, selected):
    expected = Counter(digit.zfill(16) for digit in selected)
    assert Counter(row["trace_id"] for row in rows("slowest", varied, *options.split())) == expected
    query = "SELECT DISTINCT trace_id FROM spans"
    assert (
        Counter(row["trace_id"] for row in rows("sql", varied, query, *options.split())) == expected
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--since yesterday", "is not a time"),
        ("--since 25:61", "is not a time"),
        ("--since 1m --until 2m", "after its end"),
        ("--size 4kb", "is not a size"),
        ("--size 8k-4k", "ends before it begins"),
        ("--osd node1", "is not an OSD"),
        ("--by colour", "cannot group by 'colour'"),
    ],
)
def test_a_bad_option_is_explained(varied, options, message):
    with pytest.raises(BadInput, match=message):
        output("breakdown", varied, *options.split())
