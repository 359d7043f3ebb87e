#!/bin/sh
# Usage: box.sh IMAGE PUBLIC_KEY GIB
# Makes disk.raw in the present folder: the nodes' image, with a kernel and Vagrant's user.
# It runs in mount and PID namespaces of its own, so it leaves nothing mounted or running.
set -eu
image=$1 public_key=$2 gib=$3

mkdir root upper work
mount -t overlay -o "lowerdir=$image,upperdir=upper,workdir=work" overlay root
mount -t proc proc root/proc
mount -t sysfs -o ro sysfs root/sys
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
    grub-pc-bin linux-image-cloud-amd64 systemd-resolved udev zstd
apt-get clean
rm /usr/sbin/policy-rc.d

cat >/boot/start.cfg <<LOADER
linux /vmlinuz root=LABEL=root rw quiet net.ifnames=0 console=ttyS0
initrd /initrd.img
boot
LOADER
grub-mkimage --format=i386-pc --prefix='(hd0,msdos1)/boot' --config=/boot/start.cfg \
    --output=/boot/core.img biosdisk part_msdos ext2 linux boot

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
rm /etc/ssh/ssh_host_*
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
umount root/proc root/sys

# GRUB's boot sector loads its core from the sectors behind it, ahead of the partition.
truncate --size "${gib}G" disk.raw
echo 'start=1MiB, bootable' | sfdisk --quiet disk.raw
dd status=none conv=notrunc of=disk.raw if=root/usr/lib/grub/i386-pc/boot.img bs=440 count=1
dd status=none conv=notrunc of=disk.raw if=root/boot/core.img bs=512 seek=1
mke2fs -q -t ext4 -L root -d root -E offset=1048576 disk.raw "$((gib * 1024 - 1))M"
