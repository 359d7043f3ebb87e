"""BlkKin: request tracing from QEMU to BlueStore."""

__version__ = "0.1.0"
