#!/bin/sh
# Usage: request.sh NAME
# Prints a certificate request for /etc/blkkin/tls/NAME.crt, unless that is good for a month.
# The private key never leaves this host.
set -eu
name=$1

install -d -m 750 -g blkkin /etc/blkkin/tls
cd /etc/blkkin/tls
[ -L ca.crt ] || ln -s ../ca.crt .
if [ ! -s "$name.key" ]; then
    (umask 027 && openssl ecparam -name prime256v1 -genkey -noout | openssl pkey -out new.key)
    chgrp blkkin new.key
    rm -f "$name.crt"
    mv new.key "$name.key"
fi
openssl verify -attime $(($(date +%s) + 30 * 86400)) -no-CApath -no-CAstore -CAfile ca.crt \
    "$name.crt" >/dev/null 2>&1 ||
    openssl req -new -key "$name.key" -subj "/CN=blkkin-$name"
