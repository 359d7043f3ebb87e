"""The rules of `why`, on simulated requests. stack/test_why_faults.py has the real faults."""

import random

import pytest

from blkkin.analysis.why.facts import differences
from simulated import MS, SECOND, background, output, rows, slow, writes
from stores import EPOCH_NS, Span, Trace, write_store


@pytest.fixture
def why(tmp_path):
    def run(traces, *options, **tables):
        return rows("why", write_store(tmp_path, traces, **tables), *options)

    return run


def verdict(finding):
    return tuple(finding[key] for key in ("stage", "host", "service", "peer_host", "cause"))


def both(*faults):
    return lambda *at: sum(fault(*at) for fault in faults)


def test_a_healthy_cluster_has_no_finding(why, tmp_path):
    assert why(writes()) == []
    assert "Nothing stands out" in output("why", tmp_path)


def test_somewhat_longer_queues_on_one_osd_are_no_fault(why):
    assert why(writes(slow("osd.queue", "osd.1", MS // 6))) == []


def test_one_brief_stall_blames_no_osd(why):
    def stall(stage, where, second):
        return 80 * MS * (stage == "osd.apply" and where == "osd.1" and 5 <= second < 5.1)

    assert why(writes(stall)) == []


@pytest.mark.parametrize("since", [0, 6])
def test_a_slow_replica_is_blamed_and_not_its_primaries(why, since):
    (finding,) = why(writes(slow("osd.apply", "osd.1", 5 * MS, since)))
    assert verdict(finding) == ("osd.apply", "node2", "osd.1", None, None)
    assert finding["share"] > 0.9
    assert finding["volumes"] == ["rbd/volume"]
    assert finding["observed_us"] == pytest.approx(5050, rel=0.01)
    assert finding["expected_us"] == pytest.approx(50, rel=0.1)


def test_the_example_trace_shows_the_finding(why, tmp_path):
    (finding,) = why(writes(slow("osd.apply", "osd.1", 5 * MS, since=6)))
    longest = max(rows("show", tmp_path, finding["trace_id"]), key=lambda span: span["critical_ns"])
    assert (longest["stage"], longest["service"]) == ("osd.apply", "osd.1")


def test_a_queue_is_charged_to_the_slow_device_behind_it(why):
    fault = both(slow("bluestore.kv_sync", "osd.2", 4 * MS), slow("osd.queue", "osd.2", 12 * MS))
    (finding,) = why(writes(fault))
    assert verdict(finding) == ("bluestore.kv_sync", "node3", "osd.2", None, None)
    assert finding["consequences"] == ["osd.queue"]


def test_a_host_is_blamed_when_all_its_osds_are_slow(why):
    fault = both(*(slow("bluestore.kv_sync", osd, 5 * MS) for osd in ("osd.2", "osd.3")))
    assert verdict(why(writes(fault, osds_per_host=2))[0])[:3] == (
        "bluestore.kv_sync",
        "node2",
        None,
    )


@pytest.mark.parametrize("host", ["node2", "client"])
def test_a_host_is_blamed_when_all_its_links_are_slow(why, host):
    spurious = background("msgr.retransmit", "node2", "osd.1", (0, 10))
    (finding,) = why(writes(slow("msgr.network", {host}, 5 * MS)), background=spurious)
    assert verdict(finding) == ("msgr.network", host, None, None, None)


def test_loss_on_one_link_names_both_hosts_and_the_retransmissions(why):
    dice, link = random.Random(1), slow("msgr.network", {"node1", "node3"}, 200 * MS)
    traces = writes(lambda *at: link(*at) * (dice.random() < 0.05))
    first = why(traces, background=background("msgr.retransmit", "node3", "osd.2", (0, 10)))[0]
    assert verdict(first) == ("msgr.network", "node1", None, "node3", "msgr.retransmit")


@pytest.mark.parametrize(
    ("service", "seconds", "cause"),
    [("osd.0", (6, 10), "osd.scrub"), ("osd.1", (6, 10), None), ("osd.0", (0, 3), None)],
)
def test_background_work_is_a_cause_only_at_that_place_and_time(why, service, seconds, cause):
    work = background("osd.scrub", f"node{int(service[-1]) + 1}", service, seconds)
    work += background("bluestore.compaction", "node1", "osd.0", (0, 10))
    first = why(writes(slow("osd.wait_scrub", "osd.0", 9 * MS, since=6)), background=work)[0]
    assert verdict(first) == ("osd.wait_scrub", "node1", "osd.0", None, cause)


@pytest.mark.parametrize("options", [(), ("--volume", "quiet")])
def test_a_neighbour_whose_load_rose_is_named(why, options):
    crowded = slow("osd.queue", None, 4 * MS, since=6)
    traces = writes(crowded, volume="rbd/quiet")
    traces += writes(crowded, seconds=(6, 10), rate=10, weight=500, seed=2, volume="rbd/noisy")
    assert verdict(why(traces, *options)[0]) == ("osd.queue", None, None, None, "volume rbd/noisy")


def test_a_neighbour_that_was_always_busy_is_not_named(why):
    fault = slow("osd.queue", "osd.1", 4 * MS, since=6)
    traces = writes(fault, volume="rbd/quiet") + writes(fault, weight=50, seed=2, volume="rbd/busy")
    assert why(traces, "--volume", "quiet")[0]["cause"] is None


def test_an_object_that_many_wait_for_is_named(why):
    first = why(writes(slow("osd.queue", None, 20 * MS, since=6), objects=1, weight=10))[0]
    assert (first["stage"], first["cause"]) == ("osd.queue", "object rbd_data.0")


@pytest.mark.parametrize(("since", "basis"), [(0, "dominant"), (6, "time")])
def test_a_wait_without_peers_is_found(why, since, basis):
    (finding,) = why(writes(slow("qemu.throttle", "qemu", 90 * MS, since), objects=1))
    assert verdict(finding) == ("qemu.throttle", "client", "qemu", None, None)
    assert finding["basis"] == basis


def test_a_range_is_compared_with_the_time_before_it(why):
    traces = writes(slow("bluestore.kv_sync", None, 3 * MS, since=6))
    (finding,) = why(traces, "--since", "3s")
    assert (finding["stage"], finding["service"], finding["basis"]) == (
        "bluestore.kv_sync",
        None,
        "time",
    )
    assert why(traces, "--until", "+5s") == []


def test_a_change_of_request_size_is_no_slowdown(why):
    large = writes(slow("bluestore.kv_sync", None, 5 * MS), seconds=(5, 10), byte_count=2**20)
    assert why(writes(seconds=(0, 5)) + large) == []


def test_a_detour_is_charged_with_all_below_it(why):
    (finding,) = why(writes(copy_up=lambda second: second < 3))
    assert finding["stage"] == "rbd.copyup"
    assert finding["share"] > 0.9


def test_stuck_requests_name_the_silent_peer(why, tmp_path):
    def stuck(age):
        trip = Span("osd.replica", 9, None, host="node1", service="osd.0", peer="osd.2")
        root = Span("qemu.nbd", 0, None, [Span("rados.attempt", 5, None, [trip], peer="osd.0")])
        return Trace(root, EPOCH_NS + (15 - age) * SECOND, state="in_flight")

    traces = [*writes(), stuck(4), stuck(3), stuck(1)]
    (finding,) = why(traces, now_ns=EPOCH_NS + 15 * SECOND)
    assert verdict(finding) == ("osd.replica", "node3", "osd.2", None, "no answer from osd.2")
    assert "It holds 2 requests, the oldest for 4 s." in output("why", tmp_path)
    assert [row["held_by"] for row in rows("top", tmp_path) if row["view"] == "stuck"] == ["osd.2"]


def test_a_service_that_was_frozen_is_blamed_and_not_its_link(why):
    hop = Span("msgr.network", 0, 4 * SECOND, peer="osd.1", peer_host="node2")
    held = Trace(Span("qemu.nbd", 0, 4 * SECOND + MS, [hop]), EPOCH_NS + 5 * SECOND)
    first = why([*writes(seconds=(0, 5)), held, *writes(seconds=(9, 10))])[0]
    assert verdict(first) == ("msgr.network", "node2", "osd.1", None, "no answer from osd.1")


def test_the_facts_that_set_a_slow_host_apart_are_added(why):
    known = {"node1": "write back", "node2": "write through", "node3": "write back"}
    facts = [{"host": host, "key": "write_cache", "value": value} for host, value in known.items()]
    facts += [
        {"host": f"node{osd % 3 + 1}", "key": f"process.osd.{osd}.max_open_files", "value": limit}
        for osd, limit in enumerate(["65536", "1024", "65536", "65536", "65536"])
    ]
    (finding,) = why(writes(slow("bluestore.kv_sync", "osd.1", 5 * MS)), host_facts=facts)
    assert finding["host_facts"] == [
        "node2 has process.osd.max_open_files 1024, where its peers have 65536",
        "node2 has write_cache write through, where its peers have write back",
    ]


def test_a_fact_in_which_every_host_differs_sets_none_apart():
    assert not list(differences("a", {host: {"serial": host} for host in "abc"}))
