"""Spans, and which one is current in a thread, an asyncio task or a green thread."""

import errno
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import ParamSpec, Self, TypeVar

from blkkin_trace import _native

_P = ParamSpec("_P")
_T = TypeVar("_T")

# In the order of `struct blkkin_headers_in` and `struct blkkin_headers_out`.
HEADERS_IN = ("traceparent", "b3", "x-b3-traceid", "x-b3-spanid", "x-b3-sampled", "x-b3-flags")
_HEADERS_OUT = ("traceparent", "X-B3-TraceId", "X-B3-SpanId", "X-B3-Sampled")


class Span(_native.Span):
    """A request, or a stage of one. In a `with` block it is current, and after that it ends.

    One that is not traced, or has ended, accepts every call and records nothing.
    """

    _outer: "Span"
    _error = 0
    _tracestate: str | None = None
    # Calls whose responses are not read to their end, with the times at which those began.
    _unread: "dict[Span, int] | None" = None

    def __enter__(self) -> Self:
        self._outer = CURRENT.get()
        CURRENT.set(self)
        return self

    def __exit__(self, _type: object, exception: BaseException | None, _trace: object) -> None:
        # A generator may be closed in a context that belongs to another request.
        if CURRENT.get() is self:
            CURRENT.set(self._outer)
        if isinstance(exception, Exception):
            self.fail(exception)
        self.end()

    def fail(self, cause: BaseException | None = None) -> None:
        """The span will end with the errno of `cause`, or else with EIO."""
        number = getattr(cause, "errno", None)
        self._error = number if isinstance(number, int) and 0 < number < 4096 else errno.EIO
        if cause is not None:
            self.annotate("exception", type(cause).__name__)

    def end(self) -> None:
        if unread := self._unread:
            self._unread = None
            for call, time in unread.copy().items():
                call._end(call._error, time)
        self._end(self._error, 0)

    def call(self, name: str = "") -> "Span":
        """Begins a child for a call to another service, to which its `headers` go."""
        return self._child(_native.CLIENT, name)

    def headers(self) -> dict[str, str]:
        """The HTTP headers with which another service continues the trace under this span."""
        values = zip(_HEADERS_OUT, self._header_values(), strict=True)
        headers = {name: value for name, value in values if value}
        if self._tracestate and "traceparent" in headers:
            headers["tracestate"] = self._tracestate
        return headers

    @property
    def trace_id(self) -> str | None:
        """In hexadecimal, or None if the span is not traced."""
        return self._header_values()[1] if self.traced else None

    def _child(self, stage: int, name: str) -> "Span":
        child = Span()
        child._begin(self, stage)
        child._tracestate = self._tracestate
        return child._begun(name)

    def _begun(self, name: str) -> Self:
        if self.traced:
            if _thread_is_shared():
                _native.leave_thread()
            if name:
                self.rename(name)
        return self


CURRENT = ContextVar("blkkin_trace.current", default=Span())  # noqa: B039


def _thread_is_shared() -> bool:
    """Whether other requests may run on this thread while a span is open."""
    running_loop = getattr(sys.modules.get("asyncio"), "_get_running_loop", None)
    return "greenlet" in sys.modules or bool(running_loop and running_loop())


def current() -> Span:
    """Outside a request, a span that is not traced."""
    return CURRENT.get()


def stage(name: str, *, wait: bool = False) -> Span:
    """Begins a child of the current span. With `wait`, its time counts as waiting, not work."""
    return CURRENT.get()._child(_native.WAIT if wait else _native.WORK, name)


def annotate(key: str, value: object) -> None:
    """Adds a key and `str(value)` to the current span."""
    CURRENT.get().annotate(key, value)


def log(text: str) -> None:
    """Adds a text with the present time to the current span."""
    CURRENT.get().log(text)


def carry(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Wraps `function` so that, on whichever thread, it runs under the span that is current now."""
    span = CURRENT.get()

    def carried(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        token = CURRENT.set(span)
        try:
            return function(*args, **kwargs)
        finally:
            CURRENT.reset(token)

    return carried
