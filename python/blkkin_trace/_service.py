"""Where requests begin."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal

from blkkin_trace import _hooks, _native
from blkkin_trace._span import HEADERS_IN, Span

Op = Literal["other", "read", "write", "flush", "discard"]

# As `enum blkkin_op` has them.
_OPS = {"other": 0, "read": 1, "write": 2, "flush": 3, "discard": 4}

# Other tracers' data. It is passed on unread, if it is safe to send.
_TRACESTATE = re.compile(r"[\t -~]{1,8192}")


def _op(name: Op) -> int:
    if name not in _OPS:
        raise ValueError(f"op must be one of {', '.join(_OPS)}, not {name!r}")
    return _OPS[name]


class Service:
    """Samples and counts requests under a name. The first service also names the process."""

    def __init__(self, name: str) -> None:
        self._volume = _native.open_service(name)
        _hooks.install()

    def request(self, name: str = "", *, op: Op = "other") -> Span:
        """Begins a request that no other program has asked for."""
        span = Span()
        span._begin_request(self._volume, _op(op))
        return span._begun(name)

    def serve(self, headers: Mapping[str, str], name: str = "", *, op: Op = "other") -> Span:
        """Begins a request that continues the trace in its HTTP `headers`, if they hold one."""
        lower = {key.lower(): value for key, value in headers.items()}
        return self._serve(map(lower.get, HEADERS_IN), lower.get("tracestate"), name, op)

    def _serve(self, headers: Iterable[object], tracestate: object, name: str, op: Op) -> Span:
        span = Span()
        from_traceparent = span._begin_serving(self._volume, _op(op), *headers)
        if from_traceparent and isinstance(tracestate, str) and _TRACESTATE.fullmatch(tracestate):
            span._tracestate = tracestate
        return span._begun(name)
