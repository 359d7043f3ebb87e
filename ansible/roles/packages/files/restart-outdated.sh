#!/bin/sh
# Restarts, and names, each of our services that runs code which a package has replaced.
set -eu

for group in /sys/fs/cgroup/system.slice/blkkin-*.service \
    /sys/fs/cgroup/system.slice/*/blkkin-*.service; do
    [ -d "$group" ] || continue
    if sed 's|.*|/proc/&/maps|' "$group/cgroup.procs" | xargs cat 2>/dev/null |
        grep -q ' /opt/blkkin/.* (deleted)$'; then
        systemctl try-restart "${group##*/}"
        echo "${group##*/}"
    fi
done
