import json

import pytest

from blkkin.bench import recording_cost, turns


def share(requests, busy_seconds):
    idle = {"total_ios": 0}
    read = {"total_ios": requests, "io_bytes": 0, "runtime": 1, "lat_ns": {"mean": 1, "N": 1}}
    job = {"jobname": "j", "error": 0, "read": read, "write": idle, "trim": idle}
    return turns.Share(1.0, busy_seconds, json.dumps({"jobs": [job]}, indent=1))


def test_the_daemons_are_taken_out_of_both_sides_and_charged_to_the_traced_one():
    used = {"lttng-sessiond": 0.01, "blkkin-relayd": 0.02, "blkkin-collector": 0.17, "other": 9}
    found = recording_cost.parts(share(20_000, 2.1), share(10_000, 1.15), used)
    assert found == pytest.approx(
        {"untraced": 100, "programs": 5, "lttng": 3, "agent": 0, "collector": 17, "zipkin": 0}
    )


def test_recording_is_the_programs_and_lttng_without_collecting():
    live, upstream = recording_cost.summarise(
        {
            "live": [{"programs": 2, "lttng": 1, "collector": 10}],
            "upstream": [{"programs": 9, "lttng": 3, "collector": 0}],
        }
    )
    assert (live["recording_us"], live["collector_us"], upstream["recording_us"]) == (3, 10, 12)
    assert live["of_upstream"] == 0.25
