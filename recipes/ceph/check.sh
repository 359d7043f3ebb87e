#!/bin/bash
# RocksDB has no debugging code, which Debian's build lacks and which slows every write.
# With --full: every file that the series touches also compiles without WITH_BLKIN.
set -euo pipefail
source_dir=$1 build_dir=$2

if [ "$(nm --demangle "$build_dir/bin/ceph-osd" | grep -c rocksdb::SyncPoint)" != 0 ]; then
    echo "RocksDB was built without NDEBUG." >&2
    exit 1
fi
[ "${3:-}" = --full ] || exit 0

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$build_dir"
grep -v 'define WITH_BLKIN' include/acconfig.h >"$scratch/acconfig.h"
ninja -t commands ceph-osd librados librbd >"$scratch/commands"

# The build's own command, without its outputs and its precompiled header.
sed -n 's|^+++ b/\(.*\.cc\)$|\1|p' /project/patches/rados/*.patch | sort -u |
    while read -r file; do
        grep -m1 -e " -c $source_dir/$file\$" "$scratch/commands" || {
            echo "$file is patched, but is not part of the build" >&2
            exit 1
        }
    done |
    sed -E -e "s|^(\S+)|\1 -I$scratch -fsyntax-only -w|" \
        -e 's/ -(MT|MF|o|include) \S+| -MD| -Winvalid-pch//g' |
    xargs --delimiter='\n' --max-args=1 --max-procs="$JOBS" sh -c
