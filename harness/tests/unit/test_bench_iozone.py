"""IOZone's two layouts, as version 3.507 prints them."""

import re

import pytest

from blkkin.bench import iozone
from blkkin.errors import Failure

START = "\tOutput is in kBytes/sec\n\tProcessor cache size set to 1024 kBytes.\n"
END = "\niozone test complete.\n"
TABLE = """\
                                                                    random    random      bkwd
              kB  reclen    write    rewrite      read    reread      read     write      read
            1024      64      2048         0      4096         0
            2048    1024      1024      2048      8192      8192      4096      4096          \n"""
THROUGHPUT = """\
\tThroughput test with 4 processes
\tEach process writes a 1024 kByte file in 64 kByte records

\tChildren see throughput for  4 initial writers \t=    2048.00 kB/sec
\tParent sees throughput for  4 initial writers \t=    1574.75 kB/sec
\tMin xfer \t\t\t\t\t=    1024.00 kB

\tChildren see throughput for 4 re-readers \t=    8192.00 kB/sec
\tParent sees throughput for 4 re-readers \t=    1531.75 kB/sec
"""


def test_the_table_of_one_process():
    result = iozone.parse(START + TABLE + END)
    assert (result.requests, result.bytes) == (2 * 16 + 6 * 2, 14 * 2**20)
    assert result.seconds == 0.5 + 0.25 + 2 + 1 + 0.25 + 0.25 + 0.5 + 0.5
    assert iozone.parse(2 * (START + TABLE + END)).bytes == 28 * 2**20


def test_the_throughput_modes_lines():
    result = iozone.parse(START + THROUGHPUT + END)
    assert (result.requests, result.bytes, result.seconds) == (128, 8 * 2**20, 2.5)
    assert result.mean_latency_ns == 4 * 2.5e9 / 128


@pytest.mark.parametrize("output", ["", START + END, START + TABLE, TABLE + END])
def test_a_run_that_is_not_whole_is_refused(output):
    with pytest.raises(Failure, match="whole run of IOZone"):
        iozone.parse(output)


@pytest.mark.parametrize("rounds", [1, 7, 999])
def test_the_rounds_add_up_to_one_gib_and_stay_within_the_file(rounds):
    scripts = [
        iozone.command("iozone", "iozone", ["f"], 192 * 2**20, number + 1, rounds)[-1]
        for number in range(rounds)
    ]
    kib = [int(size) for script in scripts for size in re.findall(r" -s(\d+)k", script)]
    assert sum(kib) == 2**20 and max(kib) <= 192 * 2**10
