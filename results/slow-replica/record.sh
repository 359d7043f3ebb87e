#!/bin/sh
# Records this folder's store anew on the local cluster: a few calm seconds of 4 KiB reads and
# writes through QEMU, and then a few in which each flush of osd.1's disk takes 8 ms longer.
set -eu
here=$(dirname "$(readlink -f "$0")")
blkkin=$here/../../blkkin

on() {
    node=$1
    shift
    "$blkkin" exec "$node" -- sh -euc "$*"
}

clean_up() {
    "$blkkin" trace stop
    rm -rf "$here/store/state"
    on client 'pkill --pidfile /run/web-7.pid || true; sleep 1; rbd rm --no-progress web-7'
}

on client 'rbd create --size 32M --image-feature layering web-7'
trap clean_up EXIT
on client 'setsid qemu-storage-daemon --daemonize --pidfile /run/web-7.pid \
    --blockdev rbd,node-name=disk,pool=rbd,image=web-7,cache.direct=on \
    --nbd-server addr.type=unix,addr.path=/run/web-7.sock \
    --export nbd,id=disk,node-name=disk,writable=on'
fio='fio --name=web-7 --ioengine=nbd --uri=nbd+unix:///disk?socket=/run/web-7.sock >/dev/null'
on client "$fio --rw=write --bs=1M"

rm -rf "$here/store"
"$blkkin" trace start --sample all --out "$here/store"
on client "$fio --rw=randrw --bs=4k --iodepth=2 --rate_iops=40 --time_based --runtime=14" &
sleep 7
# shellcheck disable=SC2016  # The node's shell expands these.
on node2 'pid=$(systemctl show --value -p MainPID ceph-osd@1)
    thread=$(grep -l bstore_kv_sync /proc/$pid/task/*/comm | cut -d/ -f5)
    timeout 10 strace -q -o /dev/null -p $thread -e inject=fdatasync:delay_exit=8ms || [ $? = 124 ]'
wait $!
