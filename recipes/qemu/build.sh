#!/bin/bash
set -euo pipefail
folder=$3/opt/blkkin/qemu/bin

"$(dirname "$0")/make.sh" "$1" "$2" "$folder" --enable-blkkin
# The patched librbd is used where it is installed, and Debian's otherwise.
patchelf --set-rpath /opt/blkkin/ceph/lib:/opt/blkkin/lib "$folder"/*
