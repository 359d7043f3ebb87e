"""Log records as annotations."""

import logging

from blkkin_trace._span import CURRENT

_DEFAULT_FORMAT = logging.Formatter("%(levelname)s %(name)s: %(message)s")


class SpanHandler(logging.Handler):
    """Adds each record to the span that is current where it is logged."""

    def handle(self, record: logging.LogRecord) -> bool:
        # No lock is needed, and a green one would not work in Eventlet's native threads.
        if not (CURRENT.get().traced and (passed := self.filter(record))):
            return False
        self.emit(passed if isinstance(passed, logging.LogRecord) else record)
        return True

    def emit(self, record: logging.LogRecord) -> None:
        try:
            CURRENT.get().log((self.formatter or _DEFAULT_FORMAT).format(record))
        except Exception:
            self.handleError(record)
