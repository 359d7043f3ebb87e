#!/bin/bash
# The series is in QEMU's style, and every file that it touches compiles without a warning
# when tracing is off. With --full: a build with --disable-blkkin links and runs.
set -euo pipefail
source_dir=$1 build_dir=$2

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

cd "$source_dir"
scripts/checkpatch.pl --no-tree --no-signoff --terse /project/patches/qemu/*.patch

cd "$build_dir"
grep -v 'define CONFIG_BLKKIN' config-host.h >"$scratch/config-host.h"
ninja -t commands qemu-img qemu-io qemu-nbd qemu-system-x86_64 >"$scratch/commands"
# The build's own command, without its outputs and libblkkin's headers.
sed -n 's|^+++ b/\(.*\.c\)$|\1|p' /project/patches/qemu/*.patch | sort -u | grep -vx block/blkkin.c |
    while read -r file; do
        grep -m1 -e " -c ../src/$file\$" "$scratch/commands" || {
            echo "$file is patched, but is not part of the build" >&2
            exit 1
        }
    done |
    sed -E -e "s|^(\S+)|\1 -iquote $scratch -fsyntax-only -Werror|" \
        -e 's/ -(MQ|MF|o) \S+| -MD| -I\/opt\/blkkin\/include//g' |
    xargs --delimiter='\n' --max-args=1 --max-procs="$JOBS" sh -c

[ "${3:-}" = --full ] || exit 0
untraced=$build_dir-untraced
"$(dirname "$0")/configure.sh" "$source_dir" "$untraced" --disable-blkkin --disable-system \
    --disable-{kvm,tcg,tpm,vnc} --target-list=
ninja -C "$untraced" -j "$JOBS" qemu-io
"$untraced/qemu-io" -f raw -c 'write 0 4k' null-co://
nm "$untraced/qemu-io" >"$scratch/symbols"
if grep ' blkkin_' "$scratch/symbols"; then
    echo "Tracing is off, but qemu-io has these symbols." >&2
    exit 1
fi
