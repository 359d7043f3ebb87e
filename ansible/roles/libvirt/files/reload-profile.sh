#!/bin/sh
# Reloads libvirtd's AppArmor profile, if it is loaded.
set -eu

if grep -qs '^libvirtd ' /sys/kernel/security/apparmor/profiles; then
    apparmor_parser --replace --skip-read-cache /etc/apparmor.d/usr.sbin.libvirtd
fi
