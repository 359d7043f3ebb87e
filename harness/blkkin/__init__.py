"""BlkKin: request tracing from QEMU to BlueStore."""
