import configparser
import random

import pytest

from blkkin.analysis.imitation import whole_percents
from blkkin.errors import BadInput
from simulated import MS, SECOND, output, rows
from stores import EPOCH_NS, Span, Trace, write_store

KIB, MIB = 2**10, 2**20


def request(number, op, offset, size, **fields):
    """One starts each millisecond and takes four."""
    root = Span("qemu.nbd", 0, 4 * MS, object=f"rbd_data.{offset // (4 * MIB)}")
    start = EPOCH_NS + number * MS
    return Trace(root, start, op=op, byte_offset=offset, byte_count=size, **fields)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Random 4 KiB reads of 32 MiB, and two interleaved streams of misaligned 64 KiB writes."""
    dice, ends, traces = random.Random(1), [64 * MIB + 512, 256 * MIB + 512], []
    for number in range(5000):
        if number % 4:
            traces.append(request(number, "read", dice.randrange(8192) * 4 * KIB, 4 * KIB))
        else:
            traces.append(request(number, "write", ends[0], 64 * KIB))
            ends = [ends[1], ends[0] + 64 * KIB]
    return write_store(tmp_path_factory.mktemp("mixed"), traces)


def test_a_known_workload_is_recovered(mixed):
    (volume,) = rows("profile", mixed)
    expected = {"iops": 1000, "mb_per_s": 19.456, "read_share": 0.75, "sequential_share": 0.25}
    expected |= {"misaligned_share": 0.25, "queue_depth_mean": 4, "queue_depth_p99": 4}
    expected |= {"size_p50": 4 * KIB, "size_p99": 64 * KIB, "latency_p99_us": 4000}
    assert {name: volume[name] for name in expected} == pytest.approx(expected, rel=0.02)
    assert volume["random_read_bytes"] < 13 * MIB
    assert volume["working_set_bytes"] == pytest.approx(32 * MIB, rel=0.1)
    assert volume["hottest_objects"][0]["share"] == pytest.approx(0.75 / 8, rel=0.15)
    assert [step["iops"] for step in volume["over_time"]] == [1000] * 4
    assert volume["unreliable"] == []


def test_the_job_file_has_that_workload(mixed):
    job = configparser.ConfigParser()
    job.read_string(output("profile", mixed, "--fio"))
    reads, writes = job["aligned"], job["misaligned"]
    assert (reads["rw"], reads["bssplit"]) == ("randread", "4096/100")
    assert int(reads["rate"]) == pytest.approx(750 * 4 * KIB, rel=0.01)
    assert int(reads["size"]) == pytest.approx(32 * MIB, rel=0.1)
    assert (writes["bssplit"], writes["percentage_random"], writes["offset"]) == (
        "65536/100",
        "0",
        "512",
    )


def test_sampling_keeps_the_rates_and_marks_the_rest(tmp_path):
    traces = [request(n, "write", n * 4 * KIB, 4 * KIB, weight=100) for n in range(0, 20_000, 100)]
    (volume,) = rows("profile", write_store(tmp_path, traces))
    assert volume["iops"] == pytest.approx(1000, rel=0.01)
    assert {"sequential_share", "queue_depth_p99"} <= set(volume["unreliable"])
    assert "0.0%?" in output("profile", tmp_path)


def test_each_volume_has_its_own_profile(tmp_path):
    traces = [request(n, "flush", 0, 0, volume=f"rbd/{n % 5}") for n in range(SECOND // MS)]
    assert [volume["requests"] for volume in rows("profile", write_store(tmp_path, traces))] == [
        200
    ] * 5
    assert "Other volumes" in output("profile", tmp_path)
    with pytest.raises(BadInput, match="--volume"):
        output("profile", tmp_path, "--fio")


def test_percents_add_up():
    assert whole_percents({1: 1, 2: 1, 3: 1, 4: 0.001}) == {1: 34, 2: 33, 3: 33}
