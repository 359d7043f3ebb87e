from collections.abc import Callable
from typing import Any, TypeVar

_T = TypeVar("_T")

WORK: int
WAIT: int
CLIENT: int

class Span:
    @property
    def traced(self) -> bool: ...
    def rename(self, name: str, /) -> None: ...
    def annotate(self, key: str, value: object, /) -> None: ...
    def log(self, text: str, /) -> None: ...
    def _begin_request(self, service: object, op: int, /) -> None: ...
    def _begin_serving(self, service: object, op: int, /, *headers: object) -> bool:
        """Takes the fields of `struct blkkin_headers_in`. Returns whether traceparent counted."""
    def _begin(self, parent: Span, stage: int, /) -> None: ...
    def _end(self, error: int, time: int, /) -> None:
        """`time` is from `clock`, or 0 for now. Ending it again does nothing."""
    def _header_values(self) -> tuple[str, str, str, str]:
        """The fields of `struct blkkin_headers_out`."""
    def _call(
        self, function: Callable[..., _T], args: tuple[Any, ...], kwargs: dict[str, Any], /
    ) -> _T:
        """Calls `function` with this span as the parent of librados's and librbd's work."""

def open_service(name: str, /) -> object: ...
def finish() -> None: ...
def clock() -> int: ...
def leave_thread() -> None:
    """Keeps this thread's system calls out of the spans that it has begun."""

def set_method(cls: type, name: str, method: object, /) -> None:
    """As `setattr`, which refuses an extension's classes."""
