"""libarchipelago, for tests."""

import ctypes
import itertools
import os
import select
import time
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p

READ, WRITE, FLUSH = range(3)
MAX_TRANSFER = 1 << 20
DEADLINE = 120

library = ctypes.CDLL(os.environ["ARCHIPELAGO_LIBRARY"])
library.archipelago_error.restype = c_char_p
library.archipelago_next.restype = c_void_p


def _call(name, *arguments):
    if result := getattr(library, f"archipelago_{name}")(*arguments):
        raise OSError(-result, library.archipelago_error().decode())


class Client:
    def __init__(self, segment, volume):
        self._connection = c_void_p()
        self._tags = itertools.count(1)
        self.in_flight = {}
        _call("connect", segment.encode(), 1001, 501, volume.encode(), byref(self._connection))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        library.archipelago_disconnect(self._connection)

    def create(self, size):
        _call("create", self._connection, c_uint64(size))

    def open(self):
        _call("open", self._connection)

    def close(self):
        _call("close", self._connection)

    def size(self):
        size = c_uint64()
        _call("stat", self._connection, byref(size), byref(c_int()))
        return size.value

    def submit(self, op, offset, length=0, data=b""):
        """Returns a tag, which `completions` gives back."""
        io, buffer, tag = c_void_p(), c_void_p(), next(self._tags)
        _call("io_new", self._connection, c_size_t(length or len(data)), byref(io), byref(buffer))
        ctypes.memmove(buffer, data, len(data))
        self.in_flight[tag] = (io, buffer, length)
        library.archipelago_submit(self._connection, io, op, c_uint64(offset), c_void_p(tag))
        library.archipelago_kick(self._connection)
        return tag

    def poll(self):
        """By tag, for each request that has completed: what was read, or an OSError."""
        found = {}
        library.archipelago_poll(self._connection)
        while tag := library.archipelago_next(self._connection):
            io, buffer, length = self.in_flight.pop(tag)
            try:
                _call("io_result", io)
                found[tag] = ctypes.string_at(buffer, length)
            except OSError as error:
                found[tag] = error
            library.archipelago_io_free(self._connection, io)
        return found

    def rest(self):
        """The milliseconds until the next poll is due."""
        return library.archipelago_rest(self._connection)

    def woken_within(self, seconds):
        return any(select.select([library.archipelago_fd(self._connection)], [], [], seconds))

    def completions(self):
        """Like `poll`, but waits for at least one."""
        deadline = time.monotonic() + DEADLINE
        while not (found := self.poll()):
            assert time.monotonic() < deadline, "the client hangs"
            self.woken_within(self.rest() / 1000)
        return found

    def drain(self):
        """The results of all requests in flight, in the order of submission."""
        found = {}
        while self.in_flight:
            found |= self.completions()
        for result in found.values():
            if isinstance(result, OSError):
                raise result
        return [found[tag] for tag in sorted(found)]

    def read(self, offset=0, length=None):
        end = self.size() if length is None else offset + length
        pieces = []
        for start in range(offset, end, MAX_TRANSFER):
            self.submit(READ, start, min(MAX_TRANSFER, end - start))
            pieces += self.drain()
        return b"".join(pieces)

    def write(self, offset, data):
        self.submit(WRITE, offset, data=data)
        self.drain()
