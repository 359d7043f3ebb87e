#!/bin/bash
set -euo pipefail
source_dir=$1 build_dir=$2 destination=$3

export DEB_BUILD_MAINT_OPTIONS=hardening=+all
eval "$(dpkg-buildflags --export=sh)"
meson setup --reconfigure --prefix=/opt/blkkin --libdir=lib --buildtype=plain \
    "$build_dir" "$source_dir/kernel"
meson install -C "$build_dir" --destdir "$destination"
