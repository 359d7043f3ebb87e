#!/bin/sh
# Prints the cluster's id, the administrator's key and the monitors' key, which it makes
# if there are none.
set -eu

file=/etc/ceph/blkkin-identity
if [ ! -s "$file" ]; then
    umask 077
    {
        cat /proc/sys/kernel/random/uuid
        ceph-authtool --gen-print-key
        ceph-authtool --gen-print-key
    } >"$file.new"
    mv "$file.new" "$file"
fi
cat "$file"
