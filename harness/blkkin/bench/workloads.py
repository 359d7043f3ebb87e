"""The built-in workloads, as fio options."""

from dataclasses import dataclass, replace

KIB = 2**10
VOLUME_BYTES = 256 * 2**20
FILL = {"rw": "write", "bs": "1m", "iodepth": 4, "size": VOLUME_BYTES}


@dataclass(frozen=True)
class Workload:
    name: str
    pattern: str
    block_bytes: int
    depth: int
    total_bytes: int | None = None
    """If set, the rounds share so many bytes. Otherwise each lasts a given time."""

    def options(self, *, number: int, rounds: int, seconds: float) -> dict[str, object]:
        """For the round with this number, from 1. All modes of a round get the same requests."""
        common = {"rw": self.pattern, "bs": self.block_bytes, "iodepth": self.depth}
        if self.total_bytes is None:
            # Without a map of the blocks done, fio's own cost stays the same throughout.
            timed = {"time_based": 1, "runtime": f"{seconds * 1000:.0f}ms", "norandommap": 1}
            return {**common, **timed, "randseed": number}
        return {**common, "io_size": self.share(number, rounds)}

    def share(self, number: int, rounds: int) -> int:
        """That round's part of `total_bytes`."""
        blocks = (self.total_bytes or 0) // self.block_bytes
        return (blocks * number // rounds - blocks * (number - 1) // rounds) * self.block_bytes

    def paced(self, iops: float, bytes_per_second: float) -> dict[str, object]:
        """Options that hold it to both rates. fio's rate is for each direction."""
        directions = 2 if self.pattern == "randrw" else 1
        rate = min(iops, bytes_per_second / self.block_bytes) / directions
        return {"rate_iops": max(1, int(rate))}

    def timed(self, *, number: int, seconds: float) -> dict[str, object]:
        """Like `options`, for a round that lasts `seconds` even if the workload has a size."""
        return replace(self, total_bytes=None).options(number=number, rounds=1, seconds=seconds)


BUILT_IN = {
    workload.name: workload
    for workload in (
        Workload("paper", "write", 64 * KIB, 1, total_bytes=2**30),
        Workload("randwrite-4k", "randwrite", 4 * KIB, 16),
        Workload("randread-4k", "randread", 4 * KIB, 16),
        Workload("mixed-4k", "randrw", 4 * KIB, 16),
        Workload("seqread-1m", "read", 1024 * KIB, 4),
    )
}


def named(name: str) -> Workload:
    return BUILT_IN[name]
