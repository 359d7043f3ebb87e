"""Times a WSGI application alone, under blkkin_trace and under OpenTelemetry, interleaved.

Usage: private-lttng.sh python3 middleware.py ROUNDS REQUESTS
Prints one JSON object per trial.
"""

import json
import os
import random
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment
from wsgiref.util import setup_testing_defaults

from opentelemetry.instrumentation.wsgi import OpenTelemetryMiddleware
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio

from blkkin_trace import current
from blkkin_trace.wsgi import Middleware

ONE_IN = (1, 2, 4, 16, 64, 256, 1024)
# The library rereads its settings, and flushes, every 100 ms.
ROUND_SECONDS = 0.12

traced: Counter[str] = Counter()


class Discard(SpanExporter):
    """Spares OpenTelemetry the cost of encoding and sending."""

    def export(self, spans: Sequence[Any]) -> SpanExportResult:
        traced["opentelemetry"] += len(spans)
        return SpanExportResult.SUCCESS


def app(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    traced["blkkin"] += current().traced
    start_response("200 OK", [("Content-Type", "text/plain")])
    return [b"hello\n"]


def serve(application: WSGIApplication, requests: int) -> None:
    environ: WSGIEnvironment = {"PATH_INFO": "/photos/cat.jpg", "REMOTE_ADDR": "127.0.0.1"}
    setup_testing_defaults(environ)

    def start_response(*_: object) -> Callable[[bytes], object]:
        return len

    for _ in range(requests):
        body = application(environ.copy(), start_response)
        b"".join(body)
        if hasattr(body, "close"):
            body.close()


def lttng(command: str) -> str:
    return subprocess.check_output(["lttng", *command.split()], text=True)


def cpu_ns() -> int:
    """Of this process with all its threads, and of LTTng's consumer daemon."""
    tasks = (
        task
        for name in Path("/proc").glob("[0-9]*/comm")
        if name.read_text() == "lttng-consumerd\n"
        for task in name.parent.glob("task/*/schedstat")
    )
    return sum(int(task.read_text().split()[0]) for task in tasks) + time.process_time_ns()


def sample(one_in: int) -> None:
    control = Path(os.environ["BLKKIN_CONTROL"])
    control.with_suffix(".new").write_text(f"sample 1/{one_in}\n")
    control.with_suffix(".new").replace(control)
    time.sleep(2 * ROUND_SECONDS)


def main(rounds: int, requests: int) -> None:
    subprocess.run(["lttng-sessiond", "--no-kernel", "--daemonize"], check=True)
    lttng("create wsgi --output /run/trace")
    lttng("enable-channel --userspace batches --subbuf-size 256K --num-subbuf 32")
    lttng("enable-event --userspace --channel batches blkkin:batch")
    lttng("start")
    sample(1)
    ours = Middleware(app, "bench")
    serve(ours, 1000)

    for number in range(1, rounds + 1):
        for one_in in ONE_IN:
            provider = TracerProvider(ParentBasedTraceIdRatio(1 / one_in))
            provider.add_span_processor(BatchSpanProcessor(Discard(), max_queue_size=requests))
            theirs = OpenTelemetryMiddleware(app, tracer_provider=provider)
            serve(theirs, 100)
            provider.force_flush()
            sample(one_in)
            tracers = [("none", app), ("blkkin", ours), ("opentelemetry", theirs)]
            for tracer, application in random.sample(tracers, len(tracers)):
                traced.clear()
                before = cpu_ns()
                serve(application, requests)
                provider.force_flush()
                time.sleep(ROUND_SECONDS)
                trial = {"round": number, "one_in": one_in, "tracer": tracer, "requests": requests}
                print(json.dumps(trial | {"cpu_ns": cpu_ns() - before, "traced": traced[tracer]}))
            provider.shutdown()

    lttng("stop")
    if "Discarded events: 0\n" not in lttng("list wsgi"):
        sys.exit("LTTng discarded events, so the times are too low.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
