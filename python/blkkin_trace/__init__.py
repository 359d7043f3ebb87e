"""Request tracing for Python services above Ceph."""

from blkkin_trace._service import Service
from blkkin_trace._span import Span, annotate, carry, current, log, stage

__all__ = ["Service", "Span", "annotate", "carry", "current", "log", "stage"]
