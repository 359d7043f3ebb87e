#!/bin/bash
set -euo pipefail
source_dir=$1 build_dir=$2 destination=$3

# The settings are the traced QEMU's, so that tracing is all that tells the two apart.
programs=(qemu-img storage-daemon/qemu-storage-daemon)
"$(dirname "$0")/configure.sh" "$source_dir" "$build_dir" \
    --target-list= --disable-{system,user,kvm,tcg,tpm,vnc,fdt}
cd "$build_dir"
ninja -j "$JOBS" "${programs[@]}"

install -D --target-directory="$destination/opt/blkkin/qemu-untraced/bin" "${programs[@]}"
patchelf --set-rpath /opt/blkkin/archipelago-untraced/lib "$destination"/opt/blkkin/qemu-untraced/bin/*
