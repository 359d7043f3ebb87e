#!/bin/sh
# Boots the local nodes and connects them to a bridge.
#
# Usage: boot.sh CGROUP NODE...
# It runs in the cluster's state folder, as process 1 of new PID, mount and network
# namespaces, so when it dies every process, mount and interface of the cluster goes too.
set -eu
cgroup=$1
shift

overlay() {
    mkdir -p "layers/$1/upper" "layers/$1/work" "$2"
    mount -t overlay -o "lowerdir=image,upperdir=layers/$1/upper,workdir=layers/$1/work" overlay "$2"
}

# The image's own systemd-nspawn runs the nodes, so that the host needs no systemd.
overlay switch root
for node; do
    overlay "$node" "root/nodes/$node"
done
mkdir -p root/state root/host
mount --bind . root/state
if [ -d memory ]; then
    mount -t tmpfs -o size=100%,mode=755 osds root/state/memory
fi
mount --rbind /dev root/dev
mount -t proc proc root/proc
mount -t tmpfs run root/run
mount -t sysfs sysfs root/sys
mount --bind "$cgroup" root/sys/fs/cgroup
cd root
pivot_root . host
cd /
hash -r
umount --lazy /host
mount --make-rshared /
systemd-machine-id-setup
mkdir /run/blkkin-kernel
ip link add switch type bridge
ip link set switch up

boot() {
    node=$1
    osds=/state/disks/$node
    [ ! -d /state/memory ] || osds=/state/memory/$node
    mkdir -p "$osds"
    # The nodes have one kernel, so one eBPF program serves them all, as it does a real host.
    set -- --bind="$osds:/srv/osds" --bind=/run/blkkin-kernel
    [ "$node" != client ] || set -- "$@" --bind=/state/store:/var/lib/blkkin/store
    [ ! -e /dev/kvm ] || set -- "$@" --bind=/dev/kvm

    mkdir "/sys/fs/cgroup/$node"
    status=133 # A reboot
    while [ "$status" = 133 ]; do
        status=0
        # A console that nobody reads fills up, and then blocks the node's systemd.
        # shellcheck disable=SC2016
        sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "/sys/fs/cgroup/$node" \
            systemd-nspawn --quiet --boot --register=no --keep-unit --console=read-only \
            --directory="/nodes/$node" --machine="$node" --network-bridge=switch \
            --resolv-conf=off --timezone=off --link-journal=no --settings=no \
            --capability=CAP_IPC_LOCK,CAP_BPF,CAP_PERFMON \
            --system-call-filter='bpf perf_event_open' "$@" >/dev/null ||
            status=$?
    done
    echo "$node has stopped with status $status"
}

for node; do
    boot "$node" &
done
touch /state/started
wait
