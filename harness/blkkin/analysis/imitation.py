"""A fio job file that imitates one volume's workload."""

import math
from collections import Counter

from blkkin.analysis import units
from blkkin.analysis.profile import BLOCK
from blkkin.errors import BadInput, Failure
from blkkin.output import printable
from blkkin.store import Store
from blkkin.store.reader import Row

_OPS = ("read", "write")
_SECTOR = 512
_MOST_SIZES = 16
_LEAST_JOB = 0.01


def whole_percents(weights: dict[int, float]) -> dict[int, int]:
    """Of the commonest keys. They add up to 100, as fio requires."""
    common = dict(Counter(weights).most_common(_MOST_SIZES))
    exact = {key: 100 * weight / sum(common.values()) for key, weight in common.items()}
    whole = {key: int(value) for key, value in exact.items()}
    for key in sorted(exact, key=lambda key: whole[key] - exact[key])[: 100 - sum(whole.values())]:
        whole[key] += 1
    return {key: whole[key] for key in sorted(whole) if whole[key]}


def _job(rows: list[Row], volume: Row, misaligned: bool) -> dict[str, object]:
    by_op = {op: [row for row in rows if row["op"] == op] for op in _OPS}
    by_op = {op: part for op, part in by_op.items() if part}
    counts = {op: sum(row["requests"] for row in part) for op, part in by_op.items()}
    total = sum(counts.values())
    splits = (whole_percents({r["bytes"]: r["requests"] for r in part}) for part in by_op.values())
    random = (
        100 - 100 * sum(row["sequential"] for row in part) / counts[op]
        for op, part in by_op.items()
    )
    moved = (sum(row["requests"] * row["bytes"] for row in part) for part in by_op.values())
    region = volume["working_set_bytes"] or volume["extent_bytes"]
    largest = max(row["bytes"] for row in rows)
    job: dict[str, object] = {
        "rw": "randrw" if len(by_op) == 2 else f"rand{next(iter(by_op))}",
        "bssplit": ",".join(":".join(f"{k}/{v}" for k, v in split.items()) for split in splits),
        "percentage_random": ",".join(f"{value:.0f}" for value in random),
        # fio would turn rate_iops into bytes by the smallest size.
        "rate": ",".join(str(math.ceil(count / volume["seconds"])) for count in moved),
        "iodepth": max(1, math.ceil(volume["queue_depth_p99"] * total / volume["requests"])),
        "size": max(region // BLOCK - misaligned, -(-largest // BLOCK)) * BLOCK,
    }
    if len(by_op) == 2:
        job["rwmixread"] = round(100 * counts["read"] / total)
    if misaligned:
        job["offset"] = _SECTOR
    return job


def job_file(store: Store, volumes: list[Row]) -> str:
    """`volumes` is what `profile` has just returned for this store."""
    if len(volumes) > 1:
        names = ", ".join(repr(row["volume"]) for row in volumes[:5])
        raise BadInput(f"a fio job imitates one volume. Choose with --volume, such as {names}.")
    (volume,) = volumes
    rows = store.rows(f"""
        SELECT first_byte % {BLOCK} > 0 AS misaligned, op, bytes, sum(weight) AS requests,
               sum(weight * sequential::INT) AS sequential
        FROM io WHERE moves_data AND bytes > 0 GROUP BY ALL ORDER BY ALL
    """)
    if not rows:
        raise Failure("there are no reads or writes to imitate.")
    if volume["traces"] < volume["requests"]:
        volume = volume | {"queue_depth_p99": 2 * volume["queue_depth_mean"]}
    text = [
        f"# Imitates {units.counted(volume['requests'], 'request')} of the volume"
        f" {printable(volume['volume'])[:200]}.",
        *(f"# Unreliable in that recording: {name}" for name in volume["unreliable"]),
        "# It names no target. Add one whose data may be overwritten.",
        "[global]",
        "direct=1",
        "time_based=1",
        f"runtime={max(1, round(volume['seconds']))}",
        f"blockalign={BLOCK}",
        "norandommap=1",
        "random_generator=tausworthe64",
    ]
    for name, misaligned in (("aligned", False), ("misaligned", True)):
        part = [row for row in rows if row["misaligned"] == misaligned]
        if sum(row["requests"] for row in part) >= _LEAST_JOB * sum(r["requests"] for r in rows):
            job = _job(part, volume, misaligned)
            text += ["", f"[{name}]", *(f"{key}={value}" for key, value in job.items())]
    return "\n".join(text) + "\n"
