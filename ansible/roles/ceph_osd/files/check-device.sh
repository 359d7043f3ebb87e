#!/bin/sh
# Usage: check-device.sh PATH SIZE
# Fails unless PATH is empty or belongs to an OSD that we made. Changes nothing.
set -eu
device=$1 size=$2

refuse() {
    echo "$device $1, so it was left untouched. $2" >&2
    exit 1
}

ours=false
for link in /var/lib/ceph/osd/ceph-*/block; do
    if [ "$(readlink -m "$link")" = "$(readlink -m "$device")" ]; then
        [ ! -e "${link%/*}/ready" ] || exit 0
        ours=true
    fi
done

if [ ! -e "$device" ]; then
    [ -n "$size" ] || refuse "does not exist" "Check ceph_osd_devices."
    exit 0
fi
[ -b "$device" ] || [ -f "$device" ] || refuse "is not a block device" "Check ceph_osd_devices."

found=$(wipefs --no-act --noheadings --output TYPE "$device" | sort -u | xargs)
if $ours && [ "${found:-ceph_bluestore}" = ceph_bluestore ]; then
    exit 0
fi
[ -z "$found" ] || refuse "holds $found" "If that is not needed, erase it with wipefs --all."
if [ -f "$device" ]; then
    cmp --silent --bytes "$(stat -L --format %s "$device")" "$device" /dev/zero ||
        refuse "is a file with data in it" "Remove it if it is not needed."
elif ! python3 -c 'import os, sys; os.open(sys.argv[1], os.O_EXCL)' "$device" 2>/dev/null; then
    refuse "is in use" "Check ceph_osd_devices."
fi
