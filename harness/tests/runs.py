"""Run folders with made-up figures, for tests of what is computed from them."""

import json

from blkkin.bench.folder import Measured, RunFolder

CASE = "rbd", "paper"


def fio_output(requests, *, error=0, latency_ns=1.5e6):
    """64 KiB writes for two seconds."""
    idle = {"total_ios": 0}
    bins = {"1000000": requests - 5, "9000000": 5}
    write = {
        "total_ios": requests,
        "io_bytes": requests * 65536,
        "runtime": 2000,
        "lat_ns": {"mean": latency_ns, "N": requests, "bins": bins},
    }
    job = {"jobname": "job", "error": error, "read": idle, "write": write, "trim": idle}
    return json.dumps({"jobs": [job]}, indent=2)


def made_run(
    path, plan, requests=lambda _: 1000, *, latency_ns=lambda _: 1.5e6, rounds=(), environment=None
):
    """Adds the plan's rounds, or the named ones. The two functions take a trial."""
    folder = RunFolder.open(path, plan, environment or {"cpu": "any"})
    (case,) = plan.cases()
    for number in rounds or range(1, plan.rounds + 1):
        for trial in plan.round(*case, number):
            count = requests(trial)
            measured = Measured(
                0,
                1,
                {"ceph-osd@0": count * 500e-6, "blkkin-agent": count * 2e-6},
                network_bytes=count * 70000,
                trace_bytes=count * 500 if trial.mode.sample else None,
                memory_kib={"osds": 1024 * number},
            )
            folder.add(trial, fio_output(count, latency_ns=latency_ns(trial)), measured)
    return folder
