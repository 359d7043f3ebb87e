"""Gives each request through `http.client` a span, and the headers that continue its trace."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from blkkin_trace import _native
from blkkin_trace._span import CURRENT, HEADERS_IN, Span

Method = Callable[..., Any]

# An attribute of the connection until the response begins, and then of the response.
_CALL = "_blkkin_call"


@dataclass
class _Call:
    parent: Span
    span: Span
    has_own_headers: bool = False


def _end(holder: object, cause: Exception | None = None) -> None:
    if call := vars(holder).pop(_CALL, None):
        if cause is not None:
            call.span.fail(cause)
        if unread := call.parent._unread:
            unread.pop(call.span, None)
        call.span.end()


def _path(url: str) -> str:
    """Without the query, and the password in a proxy's URL."""
    try:
        return url.partition("?")[0] if url.startswith("/") else urlsplit(url).path
    except ValueError:
        return ""


def _putrequest(original: Method, self: Any, method: str, url: str, *args: Any, **kw: Any) -> None:
    original(self, method, url, *args, **kw)
    parent = CURRENT.get()
    span = parent.call()
    setattr(self, _CALL, _Call(parent, span))
    if span.traced:
        span.annotate("http.method", method)
        span.annotate("http.host", f"{self.host}:{self.port}")
        span.annotate("http.path", _path(url or "/"))


def _putheader(original: Method, self: Any, header: str | bytes, *values: Any) -> None:
    original(self, header, *values)
    name = header.decode("latin-1") if isinstance(header, bytes) else header
    if name.lower() in HEADERS_IN and (call := getattr(self, _CALL, None)):
        call.has_own_headers = True


def _endheaders(original: Method, self: Any, *args: Any, **kwargs: Any) -> None:
    if (call := getattr(self, _CALL, None)) and not call.has_own_headers:
        for name, value in call.span.headers().items():
            self.putheader(name, value)
    original(self, *args, **kwargs)


def _send(original: Method, self: Any, data: Any) -> None:
    try:
        original(self, data)
    except Exception as error:
        _end(self, error)
        raise


def _getresponse(original: Method, self: Any) -> Any:
    # It closes a connection that is not kept alive, and that must not end the span.
    call = vars(self).pop(_CALL, None)
    if not (call and call.span.traced):
        return original(self)
    try:
        response = original(self)
    except BaseException as error:
        call.span.fail(error)
        call.span.end()
        raise
    call.span.annotate("http.status_code", response.status)
    if response.status >= 500:
        call.span.fail()
    if response.length == 0 or response.isclosed() or not call.parent.traced:
        call.span.end()
    else:
        setattr(response, _CALL, call)
        unread = call.parent._unread = call.parent._unread or {}
        unread[call.span] = _native.clock()
    return response


def _close(original: Method, self: Any) -> None:
    _end(self)
    original(self)


def _wrap(cls: type, name: str, wrapper: Method) -> None:
    original = getattr(cls, name)

    @wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(cls, name, method)


def trace(module: ModuleType) -> None:
    for wrapper in (_putrequest, _putheader, _endheaders, _send, _getresponse, _close):
        _wrap(module.HTTPConnection, wrapper.__name__.removeprefix("_"), wrapper)
    # Every way of reading a body to its end, or giving it up, leads here.
    _wrap(module.HTTPResponse, "_close_conn", _close)
