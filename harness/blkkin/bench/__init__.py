"""The overhead benchmark: real I/O in interleaved modes, and the statistics over it."""
