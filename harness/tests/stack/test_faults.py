"""The fault helpers do what other tests rely on."""

import pytest

import faults

# Prints how long each of some TCP handshakes with an SSH port took, or inf.
CONNECT = """
import socket, sys, time
for _ in range(int(sys.argv[2])):
    start = time.monotonic()
    try:
        socket.create_connection((sys.argv[1], 22), timeout=float(sys.argv[3])).close()
        print(time.monotonic() - start)
    except OSError:
        print("inf")
"""


def round_trips(cluster, source, target, count=3, timeout=0.5):
    output = cluster.run(source, ["python3", "-c", CONNECT, target, count, timeout])
    return [float(line) for line in output.split()]


def test_a_delayed_link_adds_its_delay_both_ways(cluster):
    with faults.link_delay(cluster, "node3", 0.02):
        assert 0.04 <= min(round_trips(cluster, "client", "node3", timeout=10)) < 10
        assert min(round_trips(cluster, "client", "node2")) < 0.04
    assert min(round_trips(cluster, "client", "node3", timeout=10)) < 0.04


def test_a_partition_cuts_only_the_named_nodes(cluster):
    with faults.partition(cluster, "client", ["node3"], port=22):
        assert min(round_trips(cluster, "client", "node3", count=1)) == float("inf")
        assert min(round_trips(cluster, "client", "node2")) < 0.5
    assert min(round_trips(cluster, "client", "node3")) < 0.5


def test_loss_drops_some_packets(cluster):
    with faults.packet_loss(cluster, "client", 50, ["node3"]):
        times = round_trips(cluster, "client", "node3", count=30, timeout=0.05)
    assert 0 < times.count(float("inf")) < 30


@pytest.mark.full
def test_a_skewed_osd_has_the_wrong_time(cluster):
    def lead():
        script = (
            "ceph daemon osd.2 log flush >/dev/null; tail -1 /var/log/ceph/ceph-osd.2.log |"
            'cut -d" " -f1 | xargs date +%s -d; date +%s'
        )
        osd, true = map(int, cluster.run("node3", ["sh", "-c", script]).split())
        return osd - true

    with faults.clock_skew(cluster, "node3", 60):
        assert 30 < lead() <= 60
    assert lead() <= 0
