#!/bin/sh
# Usage: remove.sh keep|delete
# Undoes site.yml, but for Ceph and Debian's packages. The word is about the stored traces.
set -eu

if [ -x /opt/blkkin/bin/blkkin-collector ] && [ -d /var/lib/blkkin/agent ]; then
    /opt/blkkin/bin/blkkin-collector session stop
    lttng --no-sessiond destroy blkkin >/dev/null 2>&1 || true
fi
systemctl stop 'blkkin-*.service'
rm -f /etc/systemd/system/blkkin-*.service /etc/systemd/system/*.wants/blkkin-*.service \
    /etc/systemd/system/lttng-sessiond.service.d/blkkin.conf
rmdir /etc/systemd/system/lttng-sessiond.service.d 2>/dev/null || true
systemctl daemon-reload

dpkg-query --show --showformat '${Package}\n' | grep -E '^(libblkkin$|blkkin-)' |
    xargs --no-run-if-empty dpkg --purge >/dev/null
rm -rf /etc/blkkin /usr/local/lib/blkkin /usr/local/bin/blkkin-* /usr/local/sbin/blkkin-* \
    /var/cache/blkkin-packages /var/lib/blkkin/agent /var/lib/blkkin/collector \
    /var/lib/blkkin/relay /var/lib/blkkin/switching

if [ -d /var/lib/blkkin ]; then
    [ "$1" = keep ] || find /var/lib/blkkin ! -type d -delete
    # The user's number may be given out again.
    chown -R root: /var/lib/blkkin
    # The store may be a mount point.
    find /var/lib/blkkin -depth -type d -empty -exec rmdir {} \; 2>/dev/null
fi
! getent passwd blkkin >/dev/null || userdel blkkin
