#!/bin/bash
# Builds ceph-osd, librados and librbd, and installs them for PREFIX.
# Usage: make.sh SOURCE_DIR BUILD_DIR DESTINATION PREFIX
set -euo pipefail
source_dir=$1 build_dir=$2 destination=$3 home=$4
recipe=$(dirname "$0")

settings=$(cat "$recipe/configure.sh" "$recipe/precompile.cmake" | sha256sum)
if [ "$(cat "$build_dir/configured" 2>/dev/null)" != "$settings" ]; then
    "$recipe/configure.sh" "$source_dir" "$build_dir" -DWITH_BLKIN=ON \
        -DCMAKE_INSTALL_PREFIX="$home" -DCMAKE_INSTALL_LIBDIR="$home/lib"
    echo "$settings" >"$build_dir/configured"
fi
CMAKE_BUILD_PARALLEL_LEVEL=$JOBS ninja -C "$build_dir" -j "$JOBS" -k 0 ceph-osd librados librbd \
    ceph_lz4 ceph_snappy ceph_zlib ceph_zstd ceph_crypto_openssl

# Ceph's own install rules want targets that are not built here.
prefix=$destination$home
install_with_runpath() {
    local folder=$1 file
    shift
    mkdir -p "$folder"
    cp --no-dereference "$@" "$folder/"
    for file in "$@"; do
        [ -L "$file" ] ||
            patchelf --set-rpath "$home/lib:/opt/blkkin/lib" "$folder/${file##*/}"
    done
}
cd "$build_dir"
install_with_runpath "$prefix/bin" bin/ceph-osd
install_with_runpath "$prefix/lib" lib/libceph-common.so* lib/librados.so* lib/librbd.so*
install_with_runpath "$prefix/lib/ceph/erasure-code" lib/libec_*.so
install_with_runpath "$prefix/lib/ceph/compressor" lib/libceph_{lz4,snappy,zlib,zstd}.so*
install_with_runpath "$prefix/lib/ceph/crypto" lib/libceph_crypto_*.so*
install_with_runpath "$prefix/lib/ceph/extblkdev" lib/libceph_ebd_*.so*
install_with_runpath "$prefix/lib/rados-classes" lib/libcls_*.so*
DESTDIR=$destination cmake -P src/include/cmake_install.cmake
