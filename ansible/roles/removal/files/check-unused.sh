#!/bin/sh
# Fails if a program that we did not start, such as a VM, runs from our packages.
set -eu

status=0
for process in /proc/[0-9]*; do
    if grep -qs ' /opt/blkkin/' "$process/maps" &&
        ! grep -qs '/blkkin-[^/]*\.service$' "$process/cgroup"; then
        echo "$(cat "$process/comm") (pid ${process#/proc/}) runs patched code." \
            "Move it to the stock program first." >&2
        status=1
    fi
done
exit $status
