"""WSGI middleware that makes each HTTP request a traced request."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from blkkin_trace._service import Op, Service
from blkkin_trace._span import CURRENT, HEADERS_IN, Span

_T = TypeVar("_T")

_KEYS = [f"HTTP_{name.upper().replace('-', '_')}" for name in HEADERS_IN]
_OPS: dict[str, Op] = {
    "GET": "read",
    "HEAD": "read",
    "PUT": "write",
    "POST": "write",
    "PATCH": "write",
    "DELETE": "discard",
}


class _Response:
    """Runs each step of the application under its span. Between them, the server has none."""

    body: Iterable[bytes]
    _chunks: Iterator[bytes] | None = None

    def __init__(self, root: Span, start_response: StartResponse) -> None:
        self._root = self._innermost = root
        self._start_response = start_response
        self._status = ""

    def step(self, function: Callable[..., _T], *args: Any) -> _T:
        token = CURRENT.set(self._innermost)
        try:
            return function(*args)
        except Exception as error:
            if not isinstance(error, StopIteration):
                self._root.fail(error)
            raise
        finally:
            self._innermost = CURRENT.get()
            CURRENT.reset(token)

    def start(self, status: str, *args: Any, **kwargs: Any) -> Callable[[bytes], object]:
        self._status = status
        return self._start_response(status, *args, **kwargs)

    def end(self) -> None:
        if self._status:
            self._root.annotate("http.status_code", self._status[:3])
            if self._status[:1] == "5" and not self._root._error:
                self._root.fail()
        self._root.end()

    def __iter__(self) -> Iterator[bytes]:
        return self

    def __next__(self) -> bytes:
        if self._chunks is None:
            self._chunks = self.step(iter, self.body)
        return self.step(self._chunks.__next__)

    def close(self) -> None:
        try:
            if close := getattr(self.body, "close", None):
                self.step(close)
        finally:
            self.end()


class Middleware:
    """Traces the requests of `app`. `service` is the name that traces show."""

    def __init__(self, app: WSGIApplication, service: str) -> None:
        self.app = app
        self._service = Service(service)

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        get = environ.get
        method = get("REQUEST_METHOD", "")
        op = _OPS.get(method, "other")
        root = self._service._serve(map(get, _KEYS), get("HTTP_TRACESTATE"), "", op)
        if root.traced:
            # WSGI gives the path's bytes as Latin-1.
            path = f"{get('SCRIPT_NAME', '')}{get('PATH_INFO', '')}".encode("latin-1", "replace")
            root.annotate("http.method", method)
            root.annotate("http.path", path.decode(errors="replace"))

        response = _Response(root, start_response)
        try:
            body = response.body = response.step(self.app, environ, response.start)
        except BaseException:
            response.end()
            raise
        # Servers count a list's length and send a file's bytes directly, if they see them as such.
        if type(body) in (list, tuple, get("wsgi.file_wrapper")):
            response.end()
            return body
        return response
