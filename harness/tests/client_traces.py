"""Questions about the librbd and librados spans in a store."""

from blkkin import catalogue

# Each batch of records has its own clock anchor, and those differ by tens of nanoseconds.
SLACK_NS = 2000

_LOOSE = f"""
WITH own AS (SELECT s.* FROM spans s JOIN traces t USING (trace_id) WHERE t.volume = $volume),
detached AS (SELECT trace_id, span_id FROM annotations WHERE key = 'detached')
SELECT c.trace_id, c.stage, p.stage AS parent
FROM own c JOIN own p ON (p.trace_id, p.span_id) = (c.trace_id, c.parent_id)
WHERE CASE
    WHEN c.layer NOT IN ('librbd', 'librados')
        THEN p.layer IN ('app', 'librbd', 'librados') AND p.stage <> 'rados.attempt'
    WHEN c.duration_ns IS NULL
        OR c.start_ns - p.start_ns NOT BETWEEN -{SLACK_NS} AND p.duration_ns + {SLACK_NS}
        THEN true
    ELSE c.start_ns + c.duration_ns > p.start_ns + p.duration_ns + {SLACK_NS}
        AND NOT list_contains($asynchronous, c.stage)
        AND (c.trace_id, c.span_id) NOT IN (FROM detached)
END
"""


def loose_spans(store, volume):
    """Client spans that stick out of their parents, and lower ones that are in no attempt."""
    asynchronous = [stage.name for stage in catalogue.stages().values() if stage.asynchronous]
    return store.rows(_LOOSE, {"volume": volume, "asynchronous": asynchronous})


def stages_of(store, volume):
    query = "SELECT DISTINCT stage FROM spans JOIN traces USING (trace_id) WHERE volume = ?"
    return {row["stage"] for row in store.rows(query, [volume])}


def client_traces(store):
    """Every trace that passes through librbd or librados, also one that lacks its root."""
    inside = "SELECT trace_id FROM spans WHERE layer IN ('librbd', 'librados')"
    return store.rows(f"FROM traces WHERE trace_id IN ({inside})")


def provokable(layer):
    stages = catalogue.stages().values()
    return {stage.name for stage in stages if stage.layer == layer and not stage.unprovoked}
