#!/bin/bash
# Builds a Meson project with Debian's flags, in BUILD_DIR/release. A recipe links to this
# script, so that its cache key covers it.
# Usage: meson.sh SOURCE_DIR BUILD_DIR DESTINATION [MESON_OPTION...]
set -euo pipefail
source_dir=$1 build_dir=$2/release destination=$3
shift 3

export DEB_BUILD_MAINT_OPTIONS=hardening=+all
eval "$(dpkg-buildflags --export=sh)"
meson setup --reconfigure --buildtype=plain "$@" "$build_dir" "$source_dir"
ninja -C "$build_dir" -j "$JOBS"
meson install -C "$build_dir" --no-rebuild --destdir "$destination"
