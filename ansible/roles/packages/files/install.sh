#!/bin/sh
# Installs the packages in a folder, and then empties it.
set -eu
export DEBIAN_FRONTEND=noninteractive

install() {
    apt-get -qq -o DPkg::Lock::Timeout=600 install --yes --no-remove --allow-downgrades \
        --no-install-recommends "$1"/*.deb
}

dpkg --configure --pending
install "$1" || { apt-get -qq update && install "$1"; }
rm "$1"/*.deb
