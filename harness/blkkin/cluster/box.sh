#!/bin/sh
# Usage: box.sh IMAGE PUBLIC_KEY GIB
# Makes disk.raw in the present folder: the nodes' image, with a kernel and Vagrant's user.
# It runs in mount and PID namespaces of its own, so it leaves nothing mounted or running.
set -eu
image=$1 public_key=$2 gib=$3

truncate --size "${gib}G" disk.raw
# extlinux reads no file system with these features.
mke2fs -q -t ext4 -O ^64bit,^metadata_csum_seed,^orphan_file -L root disk.raw
mkdir root
mount -o loop disk.raw root
cp --archive "$image/." root/
mount -t proc proc root/proc
mount -t sysfs -o ro sysfs root/sys
# extlinux writes the boot sector to the device that holds its folder.
cp --archive "$(findmnt --noheadings --output SOURCE root)" root/dev/
cp --dereference --remove-destination /etc/resolv.conf /etc/hosts root/etc/
install -D -m 600 "$public_key" root/home/vagrant/.ssh/authorized_keys

chroot root sh -eu <<'INSIDE'
printf '#!/bin/sh\nexit 101\n' | install /dev/stdin /usr/sbin/policy-rc.d
mkdir -p /etc/initramfs-tools/conf.d
printf 'MODULES=list\nRESUME=none\n' >/etc/initramfs-tools/conf.d/small
printf '%s\n' virtio_pci virtio_blk ext4 crc32c_generic >/etc/initramfs-tools/modules
apt-get -qq update
DEBIAN_FRONTEND=noninteractive apt-get -qq install --yes --no-install-recommends </dev/null \
    -o Dpkg::Options::=--force-unsafe-io -o Dpkg::Options::=--force-confold \
    extlinux linux-image-cloud-amd64 systemd-resolved udev zstd
apt-get clean
rm /usr/sbin/policy-rc.d

mkdir /boot/extlinux
cat >/boot/extlinux/extlinux.conf <<LOADER
default debian
label debian
kernel /vmlinuz
append initrd=/initrd.img root=LABEL=root rw quiet net.ifnames=0 console=ttyS0
LOADER
extlinux --install /boot/extlinux

useradd --shell /bin/bash vagrant
chown -R vagrant: /home/vagrant
echo 'vagrant ALL=(ALL) NOPASSWD: ALL' | install -m 440 /dev/stdin /etc/sudoers.d/vagrant
cat >/etc/systemd/network/10-eth0.network <<NETWORK
[Match]
Name=eth0

[Network]
DHCP=ipv4

[DHCPv4]
ClientIdentifier=mac
NETWORK
systemctl enable systemd-networkd systemd-resolved
ln -sf /run/systemd/resolve/stub-resolv.conf /etc/resolv.conf

# Each machine makes its own identity.
rm /etc/ssh/ssh_host_* /dev/loop*
echo 'HostKey /etc/ssh/ssh_host_ed25519_key' >/etc/ssh/sshd_config.d/key.conf
mkdir -p /etc/systemd/system/ssh.service.d
cat >/etc/systemd/system/ssh.service.d/key.conf <<UNIT
[Service]
ExecStartPre=
ExecStartPre=sh -c '[ -e \$\$0 ] || ssh-keygen -q -t ed25519 -N "" -f \$\$0' /etc/ssh/ssh_host_ed25519_key
UNIT
systemctl mask sshd-keygen.service
: >/etc/machine-id
echo debian >/etc/hostname
echo '127.0.0.1 localhost' >/etc/hosts
INSIDE
umount --recursive root
