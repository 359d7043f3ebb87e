"""Sending a stored trace to a back end."""

import json

from blkkin import collector
from blkkin.store.reader import Store


def send_to_zipkin(store: Store, trace_id: str, zipkin_url: str) -> str:
    """Returns the address of the trace in Zipkin's UI."""
    trace = json.dumps({**store.trace(trace_id), "now_ns": store.now_ns})
    sent = json.loads(collector.run(["export", "--zipkin", zipkin_url], input=trace))
    base = zipkin_url.strip().rstrip("/").removesuffix("/api/v2/spans")
    return f"{base}/zipkin/traces/{sent['trace_id']}"
