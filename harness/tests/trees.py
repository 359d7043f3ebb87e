"""Traces as indented text, to compare whole span trees."""

import re
from collections import Counter, defaultdict
from textwrap import dedent, indent

# These occur only when a thread happens to lose the CPU at a certain point.
CHANCE_STAGES = ("msgr.receive_throttle",)


def render(spans, *, hide=CHANCE_STAGES):
    """One line per span, siblings by start. `@service` marks where the process changes.

    An OSD is `primary` if a client's span leads to it, and `replica` if another OSD's does.
    """
    children = defaultdict(list)
    for span in sorted(spans, key=lambda span: span["span_id"]):
        children[span["parent_id"]].append(span)

    def lines(span, parent_service, depth):
        service = span["service"]
        if service == parent_service or span["kind"] == "network":
            place = ""
        elif re.fullmatch(r"osd\.\d+", service):
            place = " @replica" if str(parent_service).startswith("osd.") else " @primary"
        else:
            place = f" @{service}"
        yield f"{'  ' * depth}{span['stage']}{place}\n"
        for child in sorted(children[span["span_id"]], key=lambda child: child["start_ns"]):
            if child["stage"] not in hide:
                yield from lines(child, service, depth + 1)

    return "".join(line for root in children[None] for line in lines(root, None, 0))


def shapes(store, where="true", **options):
    """How often each tree occurs among the complete traces for which `where` holds."""
    traces = defaultdict(list)
    chosen = f"SELECT trace_key FROM traces WHERE state = 'complete' AND {where}"
    for span in store.rows(f"SELECT * FROM spans WHERE trace_key IN ({chosen})"):
        traces[span["trace_key"]].append(span)
    return Counter(render(spans, **options) for spans in traces.values())


def tree(text, **subtrees):
    """Dedents `text`. A line that is only `{name}` becomes that subtree, at its indentation."""
    return re.sub(
        r"^( *)\{(\w+)\}\n",
        lambda match: indent(subtrees[match[2]], match[1]),
        dedent(text).strip("\n") + "\n",
        flags=re.MULTILINE,
    )


def assert_occurs(store, where, expected, **options):
    """Parallel spans can start in another order, so one request in the shape is enough."""
    found = shapes(store, where, **options)
    assert found, f"no complete trace where {where}"
    assert (expected if expected in found else found.most_common(1)[0][0]) == expected
