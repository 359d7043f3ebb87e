#!/bin/bash
# Builds Archipelago with Debian's flags.
# Usage: install.sh SOURCE_DIR BUILD_DIR DESTINATION [MESON_OPTION...]
set -euo pipefail
source_dir=$1 build_dir=$2 destination=$3
shift 3

export DEB_BUILD_MAINT_OPTIONS=hardening=+all
eval "$(dpkg-buildflags --export=sh)"
meson setup --reconfigure --buildtype=plain "$@" "$build_dir/release" "$source_dir"
ninja -C "$build_dir/release" -j "$JOBS"
meson install -C "$build_dir/release" --no-rebuild --destdir "$destination"
