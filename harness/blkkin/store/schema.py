"""The tables of a store as its files hold them, and the views that users see."""

FORMAT = 1
MANIFEST = "store.json"
ROUNDS = "rounds.json"
BUCKETS = 24


def _columns(names: str) -> dict[str, str]:
    """`name:t` is text. Every other column is a 64-bit integer."""
    return {
        name.removesuffix(":t"): "VARCHAR" if name.endswith(":t") else "BIGINT"
        for name in names.split()
    }


_SPANS = _columns(
    "trace_key span_id parent_id host:t service:t layer:t stage:t kind:t"
    " start_ns duration_ns critical_ns object:t pg:t peer:t peer_host:t"
)
_ANNOTATIONS = _columns("trace_key span_id time_ns key:t number text:t")
_BUCKETS = [f"bucket_{index}" for index in range(BUCKETS)]

TABLES = {
    # First, since the other views use it.
    "wide_ids": _columns("trace_key high"),
    "traces": _columns(
        "trace_key op:t vm:t disk:t volume:t byte_offset byte_count start_ns duration_ns error"
        " state:t weight host:t service:t root_only span_count cut_at:t"
    ),
    "spans": _SPANS,
    "annotations": _ANNOTATIONS,
    "links": _columns("trace_key span_id to_trace_key to_span_id"),
    "background": _SPANS,
    "background_annotations": _ANNOTATIONS,
    "counters": _columns(
        "time_ns host:t service:t stream volume_id vm:t disk:t volume:t op:t"
        " requests errors bytes latency_ns " + " ".join(_BUCKETS)
    ),
    "host_facts": _columns("host:t key:t value:t"),
    "clocks": _columns("host:t offset_ns uncertainty_ns drift_ppb"),
    "losses": _columns("time_ns host:t service:t cause:t batches records traces"),
}

ROUND_COLUMNS = _columns("path:t workload:t round mode:t start_ns end_ns")


def _digits(number: str) -> str:
    return f"lower(lpad(hex({number}), 16, '0'))"


def selection(table: str, wide_ids: bool) -> str:
    """What the view of that name selects from its table, which is called `stored`.

    Ids are looked up only in a store that has `wide_ids`, and in a query that uses them.
    """

    def text_id(key: str) -> str:
        high = f"(SELECT {_digits('max(high)')} FROM wide_ids w WHERE w.trace_key = stored.{key})"
        return f"concat({high}, {_digits(key)})" if wide_ids else _digits(key)

    first = f"{text_id('trace_key')} AS trace_id"
    match table:
        case "traces":
            return (
                f"{first}, * EXCLUDE (trace_key) REPLACE (root_only <> 0 AS root_only), trace_key"
            )
        case "spans" | "background":
            return f"{first}, * EXCLUDE (trace_key), trace_key"
        case "annotations" | "background_annotations":
            value = "coalesce(text, number::VARCHAR) AS value"
            return f"{first}, span_id, time_ns, key, {value}, number, trace_key"
        case "links":
            target = f"{text_id('to_trace_key')} AS to_trace_id, to_span_id"
            return f"{first}, span_id, {target}, trace_key, to_trace_key"
        case "counters":
            return f"* EXCLUDE ({', '.join(_BUCKETS)}), [{', '.join(_BUCKETS)}] AS buckets"
    return "*"


# The innermost open spans of each request in flight. `{spans}` holds the spans to look at.
# A process that froze while it awaited a peer has not seen the reply, but the peer has sent it.
STUCK = """
WITH flying AS (SELECT * FROM traces WHERE state = 'in_flight'),
replied AS (
    SELECT DISTINCT trace_key, parent_id AS span_id, service AS peer, true AS replied
    FROM ({spans}) WHERE stage = 'msgr.frame' AND duration_ns IS NOT NULL),
waiting AS (
    SELECT * REPLACE (CASE WHEN replied IS NULL THEN peer END AS peer)
    FROM ({spans}) LEFT JOIN replied USING (trace_key, span_id, peer) WHERE duration_ns IS NULL)
SELECT t.trace_id, t.op, t.vm, t.disk, t.volume, t.start_ns, s.span_id, s.stage, s.kind, s.layer,
       s.host, s.service, s.peer, coalesce(s.peer, s.service) AS held_by,
       s.start_ns AS since_ns, s.object, s.pg, t.trace_key
FROM waiting s JOIN flying t USING (trace_key)
WHERE s.critical_ns IS NULL AND NOT EXISTS (
    FROM waiting c
    WHERE c.trace_key = s.trace_key AND c.parent_id = s.span_id AND c.critical_ns IS NULL)
"""
