"""A waterfall in the Trace Event format, which Perfetto opens."""

from collections import defaultdict
from typing import Any

from blkkin.analysis.waterfall import Waterfall

Event = dict[str, Any]


def _lane(
    lanes: list[list[tuple[int, int]]], span_id: int, parent: int, start: int, end: int
) -> int:
    """Slices of one thread must nest, so parallel spans get threads of their own.

    A lane is the stack of its open spans, each as its id and end.
    """
    for stack in lanes:
        while stack and stack[-1][1] <= start:
            stack.pop()
    inside = (i for i, s in enumerate(lanes) if s and s[-1][0] == parent and end <= s[-1][1])
    free = (i for i, stack in enumerate(lanes) if not stack)
    index = next(inside, next(free, len(lanes)))
    if index == len(lanes):
        lanes.append([])
    lanes[index].append((span_id, end))
    return index


def trace_events(fall: Waterfall) -> dict[str, Any]:
    """Each service is a process. Times are microseconds from the request's start."""
    processes: dict[str, int] = {}
    lanes: dict[int, list[list[tuple[int, int]]]] = defaultdict(list)
    events: list[Event] = []
    for bar in sorted(fall.bars, key=lambda bar: (bar.offset_ns, bar.depth)):
        span = bar.span
        pid = processes.setdefault(f"{span['service']} on {span['host']}", len(processes) + 1)
        end = bar.offset_ns + bar.length_ns
        lane = _lane(lanes[pid], span["span_id"], span["parent_id"], bar.offset_ns, end)
        details = {name: span[name] for name in ("kind", "critical_ns", "object", "pg", "peer")}
        events.append(
            {
                "ph": "X",
                "name": span["stage"],
                "cat": span["layer"],
                "pid": pid,
                "tid": 1000 * pid + lane,
                "ts": bar.offset_ns / 1000,
                "dur": bar.length_ns / 1000,
                "args": {name: value for name, value in details.items() if value is not None}
                | {"on_critical_path": bar.on_path, "remarks": ", ".join(bar.remarks)},
            }
        )
    names = [
        {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}
        for name, pid in processes.items()
    ]
    return {
        "traceEvents": names + events,
        "displayTimeUnit": "ns",
        "otherData": {"trace_id": fall.trace["trace_id"], "request": fall.title()},
    }
