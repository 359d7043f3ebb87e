#!/bin/bash
# Configures Ceph for ceph-osd, librados and librbd only, with Debian's flags.
# Usage: configure.sh SOURCE_DIR BUILD_DIR [CMAKE_OPTION...]
set -euo pipefail
source_dir=$1
build_dir=$2
shift 2

export DEB_BUILD_MAINT_OPTIONS='hardening=+all optimize=-lto reproducible=-fixfilepath,-fixdebugpath'
export DEB_CFLAGS_MAINT_STRIP=-g DEB_CXXFLAGS_MAINT_STRIP=-g
export DEB_CXXFLAGS_MAINT_APPEND='-DFMT_DEPRECATED_OSTREAM -fpermissive'
export PKG_CONFIG_PATH=/opt/blkkin/lib/pkgconfig
cppflags=$(dpkg-buildflags --get CPPFLAGS)

options=(
    -GNinja
    -DCMAKE_BUILD_TYPE=None
    -DCMAKE_TOOLCHAIN_FILE="$build_dir/precompile.cmake"
    -DCMAKE_C_FLAGS="$(dpkg-buildflags --get CFLAGS) $cppflags"
    -DCMAKE_CXX_FLAGS="$(dpkg-buildflags --get CXXFLAGS) $cppflags"
    -DCMAKE_INSTALL_PREFIX=/opt/blkkin/ceph
    -DCMAKE_INSTALL_LIBDIR=/opt/blkkin/ceph/lib
    -DCMAKE_INSTALL_SYSCONFDIR=/etc
    -DCMAKE_INSTALL_LOCALSTATEDIR=/var
    -DWITH_PYTHON3=3
)
for kind in EXE SHARED MODULE; do
    options+=(-DCMAKE_"$kind"_LINKER_FLAGS="$(dpkg-buildflags --get LDFLAGS)")
done
for feature in LTTNG BABELTRACE JAEGER TESTS MGR MGR_DASHBOARD_FRONTEND RADOSGW CEPHFS \
    LIBCEPHFS FUSE MANPAGE RDMA OPENLDAP KRBD SPDK SEASTAR QATZIP LIBCEPHSQLITE \
    LIBRADOSSTRIPER SYSTEMD RBD_RWL RBD_SSD_CACHE; do
    options+=("-DWITH_$feature=OFF")
done
for library in BOOST LIBURING ZSTD UTF8PROC; do
    options+=("-DWITH_SYSTEM_$library=ON")
done

mkdir -p "$build_dir"
rsync --checksum "$(dirname "$0")/precompile.cmake" "$build_dir/"
# WITH_EC_ISA_PLUGIN is cached only after the options header is generated, so a
# second run rewrites that header. It must do so before anything is compiled.
for _ in first second; do
    cmake -S "$source_dir" -B "$build_dir" "${options[@]}" "$@"
done
