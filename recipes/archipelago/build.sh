#!/bin/bash
set -euo pipefail

# The client library goes where the patched QEMU looks for libraries. The patched librados is
# used where it is installed, and Debian's otherwise.
"$(dirname "$0")/meson.sh" "$@" --prefix=/opt/blkkin --bindir=archipelago/bin --libdir=lib \
    --includedir=archipelago/include -Drunpath=/opt/blkkin/ceph/lib:/opt/blkkin/lib
