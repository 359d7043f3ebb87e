#!/bin/bash
set -euo pipefail
source_dir=$1 build_dir=$2 destination=$3

export DEB_BUILD_MAINT_OPTIONS=hardening=+all
eval "$(dpkg-buildflags --export=sh)"
meson setup --reconfigure --prefix=/usr --buildtype=plain -Dpython.bytecompile=-1 \
    "$build_dir" "$source_dir/python"
meson install -C "$build_dir" --destdir "$destination"
