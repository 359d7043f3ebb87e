"""Makes other modules follow the current span, whether they are imported before or after."""

import os
from collections.abc import Callable
from contextvars import Context
from functools import cache, wraps
from types import ModuleType
from typing import Any

from wrapt import register_post_import_hook

from blkkin_trace import _ceph, _http_client, _native
from blkkin_trace._span import CURRENT, carry


def _follow_executors(module: ModuleType) -> None:
    original = module.ThreadPoolExecutor.submit

    @wraps(original)
    def submit(self: object, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return original(self, carry(function), *args, **kwargs)

    module.ThreadPoolExecutor.submit = submit


def _follow_tpool(module: Any) -> None:
    original = module.execute

    @wraps(original)
    def execute(meth: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return original(carry(meth), *args, **kwargs)

    module.execute = execute


def _follow_green_threads(module: ModuleType) -> None:
    original = module.GreenThread.__init__

    @wraps(original)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        self.gr_context = Context()
        self.gr_context.run(CURRENT.set, CURRENT.get())

    module.GreenThread.__init__ = init


def _finish_before_exit() -> None:
    """Forked workers leave by `os._exit`, which skips the library's exit handler."""
    original = os._exit

    @wraps(original)
    def leave(status: int) -> Any:
        _native.finish()
        original(status)

    os._exit = leave


@cache
def install() -> None:
    _finish_before_exit()
    for name, hook in {
        "concurrent.futures.thread": _follow_executors,
        "eventlet.tpool": _follow_tpool,
        "eventlet.greenthread": _follow_green_threads,
        "http.client": _http_client.trace,
        "eventlet.green.http.client": _http_client.trace,
        "rados": _ceph.trace_rados,
        "rbd": _ceph.trace_rbd,
    }.items():
        register_post_import_hook(hook, name)
