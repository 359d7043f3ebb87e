#!/bin/sh
# Usage: check-unused.sh [UNIT_PREFIX]
# Fails if a program that we did not start, such as a VM, runs from our packages, or will.
# Units with that prefix may.
set -eu

status=0
for process in /proc/[0-9]*; do
    if grep -qs ' /opt/blkkin/' "$process/maps" &&
        ! grep -Eqs "/(blkkin-${1:+|$1})[^/]*\\.service\$" "$process/cgroup"; then
        echo "$(cat "$process/comm") (pid ${process#/proc/}) runs patched code." \
            "Move it to the stock program first." >&2
        status=1
    fi
done
for definition in /etc/libvirt/qemu/*.xml; do
    if grep -qs '<emulator>/opt/blkkin/' "$definition"; then
        echo "The domain $(basename "$definition" .xml) could not start without the patched" \
            "QEMU. Change its <emulator> first." >&2
        status=1
    fi
done
exit $status
