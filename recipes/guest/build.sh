#!/bin/bash
set -euo pipefail
build_dir=$2 destination=$3
recipe=$(dirname "$0")
modules=(virtio_pci virtio_blk virtio_scsi sd_mod ata_piix nvme crc32c_generic ext4)
programs=(/usr/bin/{busybox,fio} /usr/sbin/{blkdiscard,e2fsck,mke2fs})

prefix=$destination/opt/blkkin/guest
mkdir -p "$prefix"
cd "$build_dir"
rm -rf kernel tree ./*.deb

# The kernel is unpacked, not installed: the build root needs no initramfs of its own.
apt-get -qq update
package=$(apt-cache depends linux-image-cloud-amd64 | awk '$1 == "Depends:" { print $2; exit }')
release=${package#linux-image-}
apt-get -qq -o APT::Sandbox::User=root download "$package"
dpkg-deb --extract "$package"_*.deb kernel
depmod --basedir kernel/usr "$release"

# An emulated CPU takes seconds to unpack a kernel, so QEMU gets the plain ELF file. The boot
# protocol's header says where that lies. Its last four bytes are its size.
image=kernel/boot/vmlinuz-$release
header() { od --address-radix=n --format="u$2" --skip-bytes="$1" --read-bytes="$2" "$image"; }
dd if="$image" of=payload iflag=skip_bytes,count_bytes bs=1M status=none \
    skip=$((($(header 0x1f1 1) + 1) * 512 + $(header 0x248 4))) count=$(($(header 0x24c 4) - 4))
zstd --decompress --stdout payload >"$prefix/vmlinux"

mkdir -p tree/{bin,dev,mnt,modules,proc,sys,tmp,usr/bin}
install "$recipe/init" tree/
install "$recipe/disk" "${programs[@]}" tree/usr/bin/
for applet in $(busybox --list); do
    [ -e "tree/usr/bin/$applet" ] || ln -s /usr/bin/busybox "tree/bin/$applet"
done
ldd "${programs[@]}" | grep -oP '\s\K/\S+' | sort -u | xargs cp --parents --target-directory=tree

modprobe --dirname kernel/usr --set-version "$release" --show-depends --all "${modules[@]}" |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
    while read -r module; do
        name=modules/$(basename "$module" .xz)
        xz --decompress --stdout "$module" >"tree/$name"
        echo "/$name"
    done >tree/modules/order

(cd tree && find . | cpio --quiet --create --format=newc --owner=0:0) >"$prefix/initramfs"
rm -rf kernel tree payload ./*.deb
