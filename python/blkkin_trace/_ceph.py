"""Puts calls through Ceph's `rados` and `rbd` modules under the current span.

The libraries take their parent from the calling thread, which tasks and green threads share.
So it is set for each call, and not when a span begins.
"""

from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any

from blkkin_trace import _native
from blkkin_trace._span import CURRENT


def _joined(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def joined(*args: Any, **kwargs: Any) -> Any:
        return CURRENT.get()._call(method, args, kwargs)

    return joined


def _trace_methods(cls: type) -> None:
    for name, method in list(vars(cls).items()):
        if not name.startswith("_") and callable(method) and not isinstance(method, staticmethod):
            _native.set_method(cls, name, _joined(method))


def trace_rados(module: ModuleType) -> None:
    _trace_methods(module.Ioctx)


def trace_rbd(module: ModuleType) -> None:
    _trace_methods(module.Image)
