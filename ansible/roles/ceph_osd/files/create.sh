#!/bin/sh
# Usage: create.sh DEVICE SIZE ID BUILD UUID
# Makes an OSD on a device that check-device.sh has accepted, and starts it. Each step can be
# repeated. Prints what it did.
set -eu
device=$1 size=$2 wanted_id=$3 build=$4 uuid=$5

ceph() {
    command ceph --connect-timeout 120 "$@"
}

id=
for link in /var/lib/ceph/osd/ceph-*/block; do
    if [ "$(readlink -m "$link")" = "$(readlink -m "$device")" ]; then
        id=$(basename "${link%/*}" | cut -d- -f2)
    fi
done
[ -n "$id" ] || id=$(ceph osd new "$uuid" ${wanted_id:+"$wanted_id"})
data=/var/lib/ceph/osd/ceph-$id

if ! systemctl --quiet is-enabled "ceph-osd@$id"; then
    install -d -m 700 -o ceph -g ceph "$data"
    ln -sfn "$device" "$data/block"
    [ -e "$device" ] || (umask 077 && truncate --size "$size" "$device")
    chown ceph:ceph "$device"
    if [ ! -e "$data/ready" ]; then
        ceph auth get-or-create "osd.$id" -o "$data/keyring" \
            mon 'allow profile osd' mgr 'allow profile osd' osd 'allow *'
        ceph-osd --mkfs --id "$id" --osd-uuid "$uuid" --no-mon-config \
            --setuser ceph --setgroup ceph >&2
    fi
    blkkin-osd-build select "$id" "$build"
    systemctl --quiet enable "ceph-osd@$id"
fi
if ! systemctl --quiet is-active "ceph-osd@$id"; then
    systemctl reset-failed "ceph-osd@$id" 2>/dev/null || true
    systemctl start "ceph-osd@$id"
    echo "started osd.$id"
fi
