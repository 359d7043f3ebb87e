#!/bin/bash
# Configures QEMU for a server VM and the block tools, with Debian's flags.
# Does nothing if BUILD_DIR already has these settings.
# Usage: configure.sh SOURCE_DIR BUILD_DIR [CONFIGURE_OPTION...]
set -euo pipefail
source_dir=$1
build_dir=$2
shift 2

export DEB_CFLAGS_MAINT_STRIP=-g
export DEB_BUILD_MAINT_OPTIONS=reproducible=-fixfilepath,-fixdebugpath
export PKG_CONFIG_PATH=/opt/blkkin/lib/pkgconfig

options=(
    --prefix=/opt/blkkin/qemu
    --sysconfdir=/etc
    --localstatedir=/var
    --firmwarepath=/usr/share/qemu:/usr/share/seabios:/usr/lib/ipxe/qemu
    --with-pkgversion=BlkKin
    --extra-cflags="$(dpkg-buildflags --get CFLAGS) $(dpkg-buildflags --get CPPFLAGS)"
    --extra-ldflags="$(dpkg-buildflags --get LDFLAGS) -Wl,--as-needed"
    --target-list=x86_64-softmmu
    --without-default-features
    --disable-{containers,debug-info,download,install-blobs,relocatable,werror}
    --enable-{kvm,tcg,tools,avx2,avx512bw,malloc-trim,stack-protector}
    --enable-{attr,cap-ng,gnutls,numa,pixman,seccomp,tpm,vnc,zstd}
    --enable-{fuse,fuse-lseek,linux-aio,linux-io-uring,rbd}
    --enable-vhost-{kernel,net,user,user-blk-server}
    --enable-fdt=system
    "$@"
)

mkdir -p "$build_dir"
cd "$build_dir"
if [ "$(cat configured 2>/dev/null)" != "${options[*]}" ]; then
    "$source_dir/configure" "${options[@]}"
    echo "${options[*]}" >configured
fi
