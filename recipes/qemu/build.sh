#!/bin/bash
set -euo pipefail
source_dir=$1 build_dir=$2 destination=$3

programs=(qemu-img qemu-io qemu-nbd storage-daemon/qemu-storage-daemon qemu-system-x86_64)
"$(dirname "$0")/configure.sh" "$source_dir" "$build_dir" --enable-blkkin
cd "$build_dir"
ninja -j "$JOBS" -k 0 "${programs[@]}"

# QEMU's own install rule would build its tests too. The patched librbd is used where it is
# installed, and Debian's otherwise.
install -D --target-directory="$destination/opt/blkkin/qemu/bin" "${programs[@]}"
patchelf --set-rpath /opt/blkkin/ceph/lib:/opt/blkkin/lib "$destination"/opt/blkkin/qemu/bin/*
