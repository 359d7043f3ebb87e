"""Makes two tap interfaces and carries each frame from one to the other, late.

Usage: delay_line.py NAME NAME SECONDS. It needs no netem, which some kernels lack.
"""

import fcntl
import os
import select
import struct
import sys
import time
from collections import deque
from contextlib import suppress

TUNSETIFF, IFF_TAP, IFF_NO_PI = 0x400454CA, 0x2, 0x1000


def tap(name):
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TAP | IFF_NO_PI))
    return device


first, second, delay = tap(sys.argv[1]), tap(sys.argv[2]), float(sys.argv[3])
other = {first: second, second: first}
frames = deque()
print("ready", flush=True)
while True:
    wait = max(0, frames[0][0] - time.monotonic()) if frames else None
    for device in select.select(other, (), (), wait)[0]:
        frames.append((time.monotonic() + delay, other[device], os.read(device, 65536)))
    while frames and frames[0][0] <= time.monotonic():
        with suppress(OSError):  # The interface is not up yet.
            os.write(*frames.popleft()[1:])
