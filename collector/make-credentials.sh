#!/bin/sh
# Makes a certificate authority, and an agent's and a collector's certificate and key, for 30 days.
# For trials and tests: the playbook makes a cluster's own.
set -eu
mkdir -p "${1:?Usage: make-credentials.sh DIR}"
cd "$1"
umask 077

new() {
    name=$1
    shift
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj "/CN=$name" \
        -keyout "$name.key" -out "$name.crt" "$@"
}
signed() {
    new "$@" -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE
}
new ca
signed agent -addext extendedKeyUsage=clientAuth
signed collector -addext extendedKeyUsage=serverAuth -addext subjectAltName=DNS:blkkin-collector
