import json

import pytest

from blkkin.bench import recording_cost, turns

USED = {
    "ceph-osd@0": 0.5,
    "ceph-osd@3": 0.4,
    "ceph-mon@node1": 9.0,
    "lttng-sessiond": 0.01,
    "blkkin-relayd": 0.02,
    "blkkin-collector": 0.1,
    "other": 9.0,
}


def share(requests):
    idle = {"total_ios": 0}
    read = {"total_ios": requests, "io_bytes": 0, "runtime": 1, "lat_ns": {"mean": 1, "N": 1}}
    job = {"jobname": "j", "error": 0, "read": read, "write": idle, "trim": idle}
    return turns.Share(1.0, 0.2, json.dumps({"jobs": [job]}, indent=1))


def test_each_side_gets_its_own_osds_and_only_the_traced_one_the_daemons():
    off = recording_cost.parts(share(10_000), USED, {"ceph-osd@3"}, traced=False)
    live = recording_cost.parts(share(10_000), USED, {"ceph-osd@0"}, traced=True)
    assert off == pytest.approx({"fio": 20, "osds": 40})
    assert live == pytest.approx({"fio": 20, "osds": 50, "lttng": 3, "collector": 10})


def test_recording_is_what_a_tracer_adds_to_its_own_off_without_collecting():
    live, upstream = recording_cost.summarise(
        {
            "live": [({"osds": 60}, {"osds": 62, "lttng": 1, "collector": 10})],
            "upstream": [({"osds": 70}, {"osds": 79, "lttng": 3})],
        }
    )
    assert (live["recording_us"], live["collector_us"], upstream["recording_us"]) == (3, 10, 12)
    assert live["of_upstream"] == 0.25
